module conformance

go 1.26

require foldhost v0.0.0

replace foldhost => ../../../../guest-sdk/go
