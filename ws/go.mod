module github.com/goxtc/goxtc/ws

go 1.26.0

require (
	github.com/coder/websocket v1.8.17
	github.com/goxtc/goxtc v0.0.0-00010101000000-000000000000
	go.uber.org/goleak v1.3.0
)

require (
	github.com/google/btree v1.1.3 // indirect
	github.com/petermattis/goid v0.0.0-20261130150734-ea4830277a12 // indirect
)

replace github.com/goxtc/goxtc => ../
