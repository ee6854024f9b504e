// The path lets the tests import the SDK's internal packages.
module foldhost/tests

go 1.26

require foldhost v0.0.0

replace foldhost => ../../../guest-sdk/go
