package server

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

var seeds = flag.Int("seeds", defaultSeeds(), "of the differential test")

func defaultSeeds() int {
	if testenv.Race {
		return 2
	}
	return 6
}

// redisServer starts the real thing on a free port of loopback.
func redisServer(t *testing.T) (addr string) {
	program := testenv.Need(t, "redis-server")
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	looptest.OK(t, err)
	addr = ln.Addr().String()
	ln.Close()
	_, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(t.Context(), program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir())
	out, err := cmd.StdoutPipe()
	looptest.OK(t, err)
	looptest.OK(t, cmd.Start())
	defer time.AfterFunc(looptest.Patience, func() { out.Close() }).Stop()
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ready to accept connections") {
			return addr
		}
	}
	t.Fatal("redis-server did not start")
	return ""
}

// A script makes up commands, most of them valid, on a few keys of every type.
type script struct {
	*rand.Rand
	prefix  string
	expires *int // how many EXPIREs it has made
}

func (s script) of(words string) string {
	all := strings.Fields(words)
	return all[s.IntN(len(all))]
}

// word fills in one letter of a shape. No expiry is near now, and no two that GT or LT
// may compare are near each other, so that only TTL depends on the clock.
func (s script) word(letter rune) []string {
	const odd = "0 -1 x 1.5 +1 01 -0 9223372036854775807 -9223372036854775808 9223372036854775808"
	switch letter {
	case 'k':
		return []string{s.prefix + s.of("a b c d e f \x00\xff "+strings.Repeat("k", short-len(s.prefix))+" "+strings.Repeat("k", short))}
	case 'f':
		return []string{s.of("f g h i j k")}
	case 'n':
		return []string{s.of("0 1 2 3 -1 -2 -3 7 -7 100 -100 " + s.of(odd))}
	case 'p':
		return slices.Concat(s.word('f'), s.word('v'))
	case 't':
		*s.expires++
		if s.IntN(4) > 0 {
			return []string{strconv.Itoa(1_000_500 + *s.expires*7919%10_007*1000)}
		}
		return []string{s.of("9223372036854775 -9223372036854776 -9223372036854775 " + odd)}
	case 'c':
		return []string{s.of("nx XX gt LT nx XX gt LT no")}
	case 'o':
		return strings.Split(s.of("NX xx GET get KEEPTTL EX,4000000 px,5000000000 EXAT,9000000000 pxat,9100000000000 exat,1 PXAT,1 "+
			s.of("ex persist ex,0 px,-1 ex,x ex,9223372036854775 px,9223372036854775807 exat,9223372036854776")), ",")
	}
	if s.IntN(3) == 0 {
		return []string{s.of("1 41 -2 9223372036854775806 " + s.of(odd))}
	}
	size := []int{0, 1, 5, 20, short - 6, short - 4, short, short + 1, 300, byReference + s.IntN(20_000)}[s.IntN(10)]
	return []string{strings.Repeat(s.of("a b ' \" \\ \x00 \xc3")+"\r\n "[s.IntN(4):], size)[:size]}
}

// command gives a name and a shape, in which a capital stands for up to three of its letter.
func (s script) command() []string {
	name, shape, _ := strings.Cut(s.of("ping ping:v echo:v get:k get:k set:kv set:kvO set:kvO mget:kK del:kK exists:kK incr:k incr:k "+
		"expire:kt expire:ktC ttl:k ttl:k lpush:kvV rpush:kvV rpush:kvV lpop:k rpop:k lpop:kn rpop:kn lrange:knn lrange:knn "+
		"hset:kpP hset:kpP hget:kf hget:kf hdel:kfF publish:kv no\x00such:V"), ":")
	if s.IntN(2) == 0 {
		name = strings.ToUpper(name)
	}
	words := []string{name}
	for _, letter := range shape {
		n := 1
		if letter < 'a' {
			n, letter = s.IntN(4), letter+'a'-'A'
		}
		for range n {
			words = append(words, s.word(letter)...)
		}
	}
	switch s.IntN(30) {
	case 0:
		words = words[:1+s.IntN(len(words))]
	case 1:
		words = append(words, "extra")
	}
	return words
}

// request writes words as an array or, at times, inline.
func (s script) request(words []string) string {
	if s.IntN(8) > 0 || len(strings.Join(words, "")) > 5000 {
		return encode(words...)
	}
	var line []string
	for _, w := range words {
		if _, err := strconv.Atoi(w); err != nil {
			w = strconv.QuoteToASCII(w)
		}
		line = append(line, w)
	}
	return strings.Join(line, " ") + "\r\n"[s.IntN(2):]
}

// clocked says whether a reply is a time to live that differs only as the servers
// read the clock apart.
func clocked(words []string, ours, theirs string) bool {
	a, errA := strconv.Atoi(strings.Trim(ours, ":\r\n"))
	b, errB := strconv.Atoi(strings.Trim(theirs, ":\r\n"))
	return strings.EqualFold(words[0], "ttl") && errA == nil && errB == nil && min(a, b) > 1000 && max(a-b, b-a) < 60
}

func TestRepliesEqualRedis(t *testing.T) {
	theirs := dial(t, t.Context(), redisServer(t))
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			ours := dial(t, t.Context(), serve(t, t.Context(), Config{Shards: 1 + seed%4}))
			theirs.t = t
			s := script{rand.New(rand.NewPCG(uint64(seed), 0)), fmt.Sprint(seed, ":"), new(int)}
			for range scaled(150) {
				var pipeline [][]string
				var stream string
				for range 1 + s.IntN(50) {
					words := s.command()
					pipeline, stream = append(pipeline, words), stream+s.request(words)
				}
				ours.send(stream)
				theirs.send(stream)
				for _, words := range pipeline {
					if got, want := ours.next(), theirs.next(); got != want && !clocked(words, got, want) {
						t.Fatalf("%.60q\n got %.300q\nwant %.300q", words, got, want)
					}
				}
			}
		})
	}
}

func TestWholeSessionsEqualRedis(t *testing.T) {
	ours, theirs := serve(t, t.Context(), Config{}), redisServer(t)
	long := strings.Repeat("1", 1<<16)
	for _, stream := range []string{
		"*0\r\n*-1\r\n\r\n  \nPING\n", "QUIT now\r\nPING\r\n", "SET q 1\r\nGET q\r\n*x\r\nPING\r\n", "*1\r\n:1\r\n", "*1\r\n\r\n", "*1\r\n$-1\r\n",
		"*1\r\n$x\r\n", "*1\r\n$999999999999\r\n", "*99999999999\r\n", "*1\r.$4\r.PING..", "*1\r\n$4\r\nPI", "*01\r\n",
		"*" + long, "*1\r\n$" + long, "1" + long, "POST / HTTP/1.1\r\nPING\r\n", "Host: x\r\nPING\r\n",
		`ECHO "a\x41\xzz\n\t\b\a\r\q\""` + "\n", `ECHO 'a\'\n'` + "\n", `ECHO a"b c"` + "\n", `ECHO "a"b` + "\n", `ECHO 'a` + "\n", `ECHO "a\` + "\n",
		"ECHO\ta\vb\n", "\vECHO\r\"a\"\f\n", "CONFIG GET save\nCONFIG GET appendonly\nCONFIG GET nothing\nCONFIG\n",
		"UNSUBSCRIBE\nUNSUBSCRIBE a b\nSUBSCRIBE\nSUBSCRIBE a b a\nPING\nPING x\nPING x y\nGET k\nGET\nNOPE\nPUBLISH a b\nUNSUBSCRIBE a c\nUNSUBSCRIBE\nGET k\n",
	} {
		session := func(addr string) string {
			c := dial(t, t.Context(), addr)
			c.send(stream)
			_ = c.CloseWrite(t.Context()) // the server may have hung up
			return c.rest()
		}
		if got, want := session(ours), session(theirs); got != want {
			t.Errorf("%.60q\n got %q\nwant %q", stream, got, want)
		}
	}
}

func TestPubSubEqualsRedis(t *testing.T) {
	story := func(addr string) (replies []string) {
		s := script{Rand: rand.New(rand.NewPCG(1, 1))}
		var clients [4]*peer
		for i := range clients {
			clients[i] = dial(t, t.Context(), addr)
		}
		for i := range scaled(1000) {
			c, mark := clients[s.IntN(len(clients))], fmt.Sprint("mark", i)
			words := []string{s.of("subscribe unsubscribe unsubscribe"), s.of("a b c"), s.of("a b c")}
			if c == clients[0] || s.IntN(3) == 0 {
				words = append([]string{"publish", words[1]}, s.word('v')...)
			}
			c.send(encode(words...) + encode("ping", mark))
			for reply := ""; !strings.Contains(reply, mark); {
				reply = c.next()
				replies = append(replies, reply)
			}
		}
		return replies
	}
	got, want := story(serve(t, t.Context(), Config{})), story(redisServer(t))
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("reply %d: got %.200q, want %.200q", i, got[i], want[i])
		}
	}
	looptest.Equal(t, len(got), len(want))
}
