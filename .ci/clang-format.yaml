BasedOnStyle: LLVM
ColumnLimit: 100
IndentWidth: 4
AllowShortFunctionsOnASingleLine: None
AlignEscapedNewlines: Left
StatementMacros: [FIELD]
