package ktls

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/testenv"
)

// The keys of a handshake are checked against real peers in package xtls, but
// those after an update only on a kernel that takes them.
func TestUpdateAgreesWithOpenSSL(t *testing.T) {
	expand := func(secret []byte, label string, n int) []byte {
		out, err := exec.Command(testenv.Need(t, "openssl"), "kdf", "-binary", "-keylen", fmt.Sprint(n),
			"-kdfopt", "digest:SHA384", "-kdfopt", "mode:EXPAND_ONLY", "-kdfopt", "hexkey:"+hex.EncodeToString(secret),
			"-kdfopt", "prefix:tls13 ", "-kdfopt", "label:"+label, "TLS13-KDF").Output()
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	secret := bytes.Repeat([]byte("abc"), 16)
	k, err := New13(tls.TLS_AES_256_GCM_SHA384, secret)
	for range 2 {
		k.Seq = 9
		if err != nil || k.Update() != nil {
			t.Fatal("no update: ", err)
		}
		secret = expand(secret, "traffic upd", 48)
		if k.Seq != 0 || !bytes.Equal(k.key[:], expand(secret, "key", 32)) || !bytes.Equal(k.iv[:], expand(secret, "iv", 12)) {
			t.Fatal("the keys differ")
		}
	}
}

func TestKeysStaySecret(t *testing.T) {
	k, err := New13(tls.TLS_AES_128_GCM_SHA256, bytes.Repeat([]byte{7}, 32))
	if err != nil {
		t.Fatal(err)
	}
	if s := fmt.Sprintf("%v%+v%#v", k, k, k); s != strings.Repeat("ktls.Keys", 3) {
		t.Error("printed as ", s)
	}
	secret := k.secret
	k.Clear()
	if !bytes.Equal(secret, make([]byte, 32)) || k.key != [32]byte{} || k.iv != [nonceLen]byte{} {
		t.Error("not cleared")
	}
}
