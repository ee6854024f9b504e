//go:build !wasip1

package foldhost

func abort(err error) { panic(err) }
