Checks:
  - bugprone-*
  - clang-analyzer-*
  - misc-*
  - performance-*
  - portability-*
  - readability-braces-around-statements
  - readability-misleading-indentation
  - readability-redundant-*
  # Strings, sizes and offsets sit side by side in most C signatures.
  - -bugprone-easily-swappable-parameters
  # Macro arguments are types and declarations, which parentheses would break.
  - -bugprone-macro-parentheses
  # It asks for C11's Annex K, which wasi-libc does not have.
  - -clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling
  # foldhost.h is meant to bring its standard headers along.
  - -misc-include-cleaner
  # Nested types are walked recursively.
  - -misc-no-recursion
  # A fold takes arguments that it may not need. The compiler checks the SDK for this.
  - -misc-unused-parameters
  # It takes exports and sanitizer handlers for unused.
  - -misc-use-internal-linkage
WarningsAsErrors: '*'
HeaderFilterRegex: guest-sdk/c/
