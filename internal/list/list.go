// Package list is an intrusive doubly linked list. Unlike container/list it is
// typed and never allocates: the node lives in the element.
package list

// A Node is the part of an element that links it into at most one List.
type Node[T any] struct {
	prev, next *Node[T]
	value      *T // nil while unlinked
}

// Linked reports whether n is in a list.
func (n *Node[T]) Linked() bool { return n.value != nil }

// A List keeps elements in the order they were added. The zero List is empty.
type List[T any] struct{ head, tail *Node[T] }

// Next returns the value after n's, or nil.
func (n *Node[T]) Next() *T {
	if n.next == nil {
		return nil
	}
	return n.next.value
}

// Prev returns the value before n's, or nil.
func (n *Node[T]) Prev() *T {
	if n.prev == nil {
		return nil
	}
	return n.prev.value
}

// Push appends v, whose node is n.
func (l *List[T]) Push(n *Node[T], v *T) {
	*n = Node[T]{prev: l.tail, value: v}
	if l.tail == nil {
		l.head = n
	} else {
		l.tail.next = n
	}
	l.tail = n
}

// Insert puts v, whose node is n, after prev, or first if prev is nil.
func (l *List[T]) Insert(prev, n *Node[T], v *T) {
	next := &l.head
	if prev != nil {
		next = &prev.next
	}
	*n = Node[T]{prev: prev, next: *next, value: v}
	if *next = n; n.next == nil {
		l.tail = n
	} else {
		n.next.prev = n
	}
}

// Remove unlinks n, which is in l or in no list, and reports whether it was in l.
func (l *List[T]) Remove(n *Node[T]) bool {
	if !n.Linked() {
		return false
	}
	if n.prev == nil {
		l.head = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.tail = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = Node[T]{}
	return true
}

// Front returns the oldest element, or nil.
func (l *List[T]) Front() *T {
	if l.head == nil {
		return nil
	}
	return l.head.value
}

// Pop removes and returns the oldest element, or nil.
func (l *List[T]) Pop() *T {
	v := l.Front()
	if v != nil {
		l.Remove(l.head)
	}
	return v
}

// All yields the elements, oldest first. The list must not change meanwhile.
func (l *List[T]) All(yield func(*T) bool) { l.head.Onward(yield) }

// Onward is All from n's element on.
func (n *Node[T]) Onward(yield func(*T) bool) {
	for n != nil && yield(n.value) {
		n = n.next
	}
}
