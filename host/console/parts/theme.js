// Light or dark. The system's choice holds until the user makes the other.

const STORED = "foldhost.theme";

export function restoreTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORED) ?? "";
}

export function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(STORED) === other) localStorage.removeItem(STORED);
  else localStorage.setItem(STORED, other);
  restoreTheme();
}
