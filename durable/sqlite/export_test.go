package sqlite

import "context"

// Pragma runs one on the Store's own connection, and returns its result.
func (s *Store) Pragma(text string) (result string) {
	_ = s.with(context.Background(), func() {
		for r := range s.rows("PRAGMA " + text) {
			result = r.ColumnText(0)
		}
	})
	return result
}
