package main

import (
	"errors"
	"fmt"
)

// The protocol, version 1. The first byte of each frame says what it is.
//
//	'P' 1 topic   client, first frame: I will publish to topic
//	'S' 1 topic   client, first frame: send me what is published to topic
//	'K'           broker: accepted; and to a publisher that has half-closed: all passed on
//	'M' bytes     a message, passed unchanged from publisher to subscribers
//	'Z'           the end of a publisher's stream, passed on likewise
//	'E' text      broker: why it is closing the connection
const (
	version = 1

	kindPublish   = 'P'
	kindSubscribe = 'S'
	kindOK        = 'K'
	kindMessage   = 'M'
	kindEnd       = 'Z'
	kindError     = 'E'

	maxTopic = 255
	maxFrame = 1 << 20
)

func hello(role byte, topic string) []byte { return append([]byte{role, version}, topic...) }

func parseHello(frame []byte) (role byte, topic string, err error) {
	switch {
	case len(frame) < 2 || frame[0] != kindPublish && frame[0] != kindSubscribe:
		return 0, "", errors.New("the first frame must be 'P' or 'S', a version and a topic")
	case frame[1] != version:
		return 0, "", fmt.Errorf("protocol version %d is not %d", frame[1], version)
	case len(frame) == 2 || len(frame) > 2+maxTopic:
		return 0, "", fmt.Errorf("a topic has 1 to %d bytes", maxTopic)
	}
	return frame[0], string(frame[2:]), nil
}

// kind returns a frame's first byte, or 0 if it has none.
func kind(frame []byte) byte {
	if len(frame) == 0 {
		return 0
	}
	return frame[0]
}
