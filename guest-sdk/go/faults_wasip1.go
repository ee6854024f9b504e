package foldhost

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

const shownFrames = 10

var hiddenFrames = []string{"runtime.", "internal/", "foldhost.", "foldhost:", "foldhost/internal/"}

// abort traps with a message. A panic would bury it under the runtime's traceback.
func abort(err error) {
	fmt.Fprintln(os.Stderr, err)
	runtime.Breakpoint()
}

// panicMessage words a panic that is being recovered, with the projection's own frames.
func panicMessage(value any) string {
	// Cut short, so that the frames fit in what the host keeps of a message.
	message := fmt.Sprintf("panic: %.700s", fmt.Sprint(value))
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for shown, more := 0, true; more && shown < shownFrames; {
		var frame runtime.Frame
		frame, more = frames.Next()
		isHidden := func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) }
		if slices.ContainsFunc(hiddenFrames, isHidden) {
			continue
		}
		message += fmt.Sprintf("\n  at %s (%s:%d)", frame.Function, frame.File, frame.Line)
		shown++
	}
	return message
}
