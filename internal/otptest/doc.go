// Package otptest compares goxtc with Erlang/OTP. It holds only tests.
//
// A scenario is a script of steps, which two interpreters run: one in
// testdata, on OTP, and one here, on the public API. After each step both wait
// until nothing more can happen, and note what did. The two traces must be
// equal, except at the last step of a scenario that pins a deliberate
// difference. docs/otp.md lists those.
//
// There are three kinds of script: link, sup and fsm. The Go interpreter of
// each documents its steps. To try more, or other, generated scenarios:
//
//	go test ./internal/otptest -generated 10000 -seed 2
package otptest
