// Package sim runs unchanged goxtc programs under a seeded scheduler, to find the
// bugs that depend on order and timing, and to replay them.
//
// [Test] runs a root process many times, each in a [testing/synctest] bubble with
// its own seed. Time is virtual. One process runs at a time, until it waits or asks
// for its next message; a generator then picks the next. Faults are off unless an
// option asks for them, and each kind draws from its own stream, so turning one on
// does not change the choices of another.
//
// # What replays
//
// A seed replays exactly if processes affect each other through the library alone.
// One that blocks elsewhere, as in [time.Sleep], is held up at its next call of the
// library; until then it runs beside the others. So these stay outside exact replay:
// memory that processes share, goroutines that the program starts itself, a select
// with several ready cases, the order of a map, other sources of randomness than
// [Rand], real I/O, and a channel method with neither a context nor a PID straight
// after such a block.
//
// A process must not hold a [sync.Mutex] that another wants
// while it waits, since a bubble does not see a wait for a mutex.
package sim
