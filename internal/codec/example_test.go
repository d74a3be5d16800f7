package codec_test

import (
	"fmt"
	"log"

	"github.com/goxtc/goxtc/internal/codec"
)

func Example() {
	type account struct {
		Owner   string
		Balance int
	}
	var c codec.Codec
	data, err := c.Marshal(&account{"ada", 7})
	if err != nil {
		log.Fatal(err)
	}
	text, err := codec.JSON(data)
	fmt.Println(string(text), err)

	var later struct{ Owner string }
	fmt.Println(c.UnmarshalStrict(data, &later))
	// Output:
	// {"Owner":"ada","Balance":7} <nil>
	// the value has field "Balance", which struct { Owner string } would drop
}
