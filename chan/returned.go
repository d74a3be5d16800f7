package xchan

import "container/heap"

// returned is the values that pumps have given back, as a heap: the pumps of a large pool
// end one by one, and in any order.
type returned[T any] []entry[T]

func (r *returned[T]) add(e entry[T]) { heap.Push(r, e) }

func (r *returned[T]) takeOldest() entry[T] { return heap.Pop(r).(entry[T]) }

func (r *returned[T]) Len() int           { return len(*r) }
func (r *returned[T]) Less(i, j int) bool { return (*r)[i].seq < (*r)[j].seq }
func (r *returned[T]) Swap(i, j int)      { (*r)[i], (*r)[j] = (*r)[j], (*r)[i] }
func (r *returned[T]) Push(e any)         { *r = append(*r, e.(entry[T])) }

func (r *returned[T]) Pop() any {
	last := len(*r) - 1
	e := (*r)[last]
	(*r)[last] = entry[T]{}
	if *r = (*r)[:last]; last == 0 {
		*r = nil
	}
	return e
}
