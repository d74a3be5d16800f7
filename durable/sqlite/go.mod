module github.com/goxtc/goxtc/durable/sqlite

go 1.26.0

require (
	github.com/goxtc/goxtc v0.0.0-00010101000000-000000000000
	github.com/ncruces/go-sqlite3 v0.38.0
)

require (
	github.com/google/btree v1.1.3 // indirect
	github.com/ncruces/go-sqlite3-wasm/v6 v6.7.35401 // indirect
	github.com/ncruces/julianday v1.0.0 // indirect
	github.com/petermattis/goid v0.0.0-20261130150734-ea4830277a12 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/goxtc/goxtc => ../..
