// Package aio reads and writes files and block devices without stalling other
// processes, and with no copy: the caller's memory goes straight to the kernel.
//
// Each operation has two forms. [File.ReadAt] and its kin wait. [File.StartRead] and
// its kin take a Buf and return at once; the Buf comes back in a [Completion] message,
// so one process can keep many operations in flight. Operations in flight have no
// order: a sync covers the writes that had completed when it began.
//
// # Back ends
//
// A file uses io_uring where the kernel allows that, and otherwise a bounded pool of
// blocking calls. A caller that waits on the page cache makes its own system call, as
// one of that pool. In a simulation a file lies on the simulated disk, as do the names
// that [Rename], [Remove], [MkdirAll], [List] and [SyncDir] work on.
//
// # Contexts
//
// The kernel cannot be made to let go of memory, so an operation that has begun is
// never abandoned. A context is looked at before an operation begins, not while it
// runs, and a Kill waits for it too. A Buf in flight is recycled only after the kernel
// has finished, even if its process has exited and its file is closed.
package aio
