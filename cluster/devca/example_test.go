package devca_test

import (
	"crypto/x509"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/cluster/devca"
)

func Example() {
	ca, err := devca.New()
	if err != nil {
		log.Fatal(err)
	}
	cfg, err := ca.Issue("web-1.example", "10.0.0.5") // for cluster.Config's TLS
	if err != nil {
		log.Fatal(err)
	}
	for _, host := range []string{"web-1.example", "10.0.0.5", "web-2.example"} {
		_, err := cfg.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: cfg.RootCAs, DNSName: host})
		fmt.Println(host, err == nil)
	}
	// Output:
	// web-1.example true
	// 10.0.0.5 true
	// web-2.example false
}
