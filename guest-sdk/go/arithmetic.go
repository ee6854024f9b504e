package foldhost

import (
	"fmt"

	"foldhost/internal/codec"
)

// Add returns a + b. It panics where the operator would wrap around.
func Add[T codec.Integer](a, b T) T {
	sum := a + b
	if (sum < a) != (b < 0) {
		panic(fmt.Sprintf("%d + %d overflows %T", a, b, a))
	}
	return sum
}

// Subtract returns a - b. It panics where the operator would wrap around.
func Subtract[T codec.Integer](a, b T) T {
	difference := a - b
	if (difference > a) != (b < 0) {
		panic(fmt.Sprintf("%d - %d overflows %T", a, b, a))
	}
	return difference
}
