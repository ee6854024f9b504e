module foldhost

go 1.26
