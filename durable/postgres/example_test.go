package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/postgres"
)

func Example() {
	ctx := context.Background()
	store, err := postgres.Open(ctx, os.Getenv("DATABASE_URL"), postgres.WithSchema("bank"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	// A System need not be started in order to look into its store.
	system, err := durable.New(durable.Config{Store: store})
	if err != nil {
		log.Fatal(err)
	}
	log.Println(system.Keys(ctx, "account", "", 100))
}
