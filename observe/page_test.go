package observe_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/internal/browsertest"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	firstRow  = "#processes tbody tr"
	firstLink = firstRow + " a"
	workers   = `#tree li:has(> .label [aria-label="Children of workers"])`
)

type browser struct {
	*browsertest.Browser
	t *testing.T
}

func openShop(t *testing.T) (*browser, *shop) {
	t.Helper()
	b := &browser{browsertest.New(t), t}
	s := newShop(t)
	b.Open(s.page)
	b.Shows("#status", "Live")
	b.Shows(firstRow, "audit-log")
	return b, s
}

// find opens the details of the first process that a filter finds.
func (b *browser) find(filter, name string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf("location.hash = new URLSearchParams({q: %q, sort: 'name', order: 'asc'})", filter))
	b.Until(fmt.Sprintf(`$(%q)?.textContent === %q && $("#range").textContent.includes("match")`, firstLink, name))
	b.Click(firstLink)
	b.Shows("#subject", name)
}

// fact waits until a line of the details has some text.
func (b *browser) fact(name, text string) {
	b.t.Helper()
	b.Until(fmt.Sprintf(`all("#details dl > div").some((d) => d.firstChild.textContent === %q && d.lastChild.textContent.includes(%q))`, name, text))
}

func (b *browser) follow(fact string) {
	b.t.Helper()
	b.fact(fact, "")
	b.Eval(fmt.Sprintf(`all("#details dl > div").find((d) => d.firstChild.textContent === %q).querySelector("a").focus()`, fact))
	b.Press(browsertest.Enter)
}

func TestPage(t *testing.T) {
	b, s := openShop(t)
	s.breakLedger()
	s.loop.AddPanel("Queues", func(context.Context) ([]xtc.Table, error) {
		return []xtc.Table{{Title: "Outbox", Columns: []string{"Name", "Size"}, Rows: [][]string{{hostile, "7"}, {strings.Repeat("n", 250), "8"}}, Warning: "behind"}}, nil
	})
	b.Shows("#calls", "orders.place")

	// A child that cannot start comes first, and the rest of its siblings can be opened.
	b.Shows(workers+" li", "database refused the login")
	b.Shows("#tree li li .label", "workers")
	s.jam() // only now, as a child that is stalled comes first too
	b.Shows(workers+" > .more", "and 18 more")
	b.Click(workers + " > .more")
	b.Shows(workers, "job-28")
	b.find("restarting login", "ledger")
	b.Shows("#details dl", "database refused the login")
	b.fact("Next try", "at ")

	// A crash leads to the process that exited, and that to the one that replaced it.
	// The busy clients would soon overwrite its history, on a slow machine before it is shown.
	lt.OK(t, observe.StartRecording(s.loop, &observe.RecordOptions{Names: []string{"mailer"}}))
	mailer := s.crash("mailer", "smtp: 421")
	b.Until(`all("#crashes a").some((a) => a.textContent === "mailer")`)
	b.Eval(`all("#crashes a").find((a) => a.textContent === "mailer").click()`)
	b.fact("PID", mailer.String())
	b.fact("Reason", "smtp: 421")
	b.Shows("#history", "exit: smtp: 421")
	b.follow("Replaced by")
	b.fact("PID", s.pid("mailer").String())
	b.fact("Last exit", "smtp: 421")

	b.Shows("#stalls", "job-01 waits for the reply to reports.export → reports is running")
	b.find("calls reports", "job-01")
	b.fact("Waits on", "reports is running")

	// A name and a reason stay text wherever they appear.
	odd, err := sup.StartChild(t.Context(), s.root, sup.Child{Name: hostile, Spec: obey, Restart: sup.Temporary})
	lt.OK(t, err)
	b.find("ONERROR", hostile)
	b.Shows("#tree", hostile)
	b.Shows("#panels td", hostile)
	b.Holds(`$("#panels table").offsetWidth <= $("#panels .scroll").offsetWidth`) // a long name hides no column
	lt.OK(t, odd.SendValue(explode))
	b.Shows("#crashes", "observe_test.explode")
	b.fact("Reason", hostile)
	b.Holds(`document.images.length === 1 && !document.body.textContent.includes("secret")`)
	lt.Equal(t, b.Warnings(), "[]")
}

func TestPageAtThreeWidths(t *testing.T) {
	testenv.NeedLong(t)
	b, s := openShop(t)
	s.breakLedger()
	s.jam()
	b.Shows("#stalls", "reports")
	for _, width := range []int{1280, 900, 390} {
		b.Resize(width, 800)
		b.Eval(`$("#census").scrollIntoView()`)
		b.Holds(`document.documentElement.scrollWidth <= innerWidth && $("#filter").offsetWidth >= 180`)
		b.Holds(`["#filter", "th.name", "th.state", "th.depth", "th.restarts", "#next", "#status"].every((s) => visible($(s)))`)
		b.Screenshot(filepath.Join(t.ArtifactDir(), fmt.Sprint(width, ".png")))

		// From the foot of the page, and with no scrolling, the details are in view.
		b.Click("#crashes li:last-child a")
		b.fact("Reason", "connection lost")
		b.Holds(`["#subject", "#close", "#details dd"].every((s) => visible($(s)))`)
		b.Screenshot(filepath.Join(t.ArtifactDir(), fmt.Sprint(width, "-details.png")))
		b.Click("#close")
	}
	b.Act(`#sort option[value=fill]`, "click", map[string]any{}) // whose column is left out
	b.Until(`location.hash.includes("sort=fill")`)

	b.Resize(1280, 800)
	b.find("pricing", "pricing")
	b.fact("Waits on", "is on another node")
	b.Shows("#history", `return of "rates.quote" (ok`)
	b.find("gallery", "gallery")
	b.fact("Waits on", "thumbnails is in a child OS process")
	b.find("remote", "thumbnails")

	s.addDurable()
	b.Shows("#panels", "expire")
	b.find("b-1 durable", durable.Kind("basket").ID("b-1").String())
	b.Shows("#range", "of 2 ")
	b.Holds(`$("#processes tbody").rows.length === 2 && all("#tree a").filter((a) => a.textContent === "baskets").length === 1`)
	b.Holds(`!document.body.textContent.includes("secret")`)
	b.Click("#close")
	b.Eval(`$("#panels").scrollIntoView()`)
	b.Screenshot(filepath.Join(t.ArtifactDir(), "durable.png"))
}

func TestPageKeepsItsPlaceInTheURL(t *testing.T) {
	testenv.NeedLong(t)
	b, s := openShop(t)
	const background = "getComputedStyle(document.body).backgroundColor"
	light := b.Eval(background)
	b.Click("#theme")
	b.Press("/job-")
	b.Shows("#range", "1–15 of 29 that match")
	b.Click("th.name button")
	b.Click("#next")
	b.Shows(firstRow, "job-15")
	b.Click(firstLink)
	b.Shows("#subject", "job-15")

	b.Command("refresh")
	b.Shows("#range", "16–29 of 29")
	b.Shows("#subject", "job-15")
	b.Holds(`$("#filter").value === "job-" && $("th.name").ariaSort === "ascending" && ` + background + ` !== "` + light + `"`)
	link := b.Eval("location.href")
	b.Command("back")
	b.Until(`$("#details").hidden`)
	b.Command("back")
	b.Shows(firstRow, "job-00")

	b.Open(s.page + "#q=" + bare(s.pid("orders")) + "&sort=nonsense&page=-3")
	b.Shows("#range", "1–1 of 1")
	b.Shows(firstRow, "orders")

	// A list that is cut says so.
	for range 101 {
		lt.Start(t, t.Context(), proc.Init(func(p *proc.Proc) (proc.Body, error) { return obey, p.Link(s.pid("orders")) }), proc.WithLoop(s.loop))
	}
	b.Click(firstLink)
	b.fact("Links", "these are the first 100")

	// The next run gives the same numbers to other processes.
	next := lt.New(t)
	s.serve(t, next)
	for range 200 {
		lt.Start(t, t.Context(), obey, proc.WithLoop(next))
	}
	b.Open(link)
	b.Shows("#subject", "Another run")
}

func TestPageByKeyboardAmidCrashes(t *testing.T) {
	testenv.NeedLong(t)
	b, s := openShop(t)
	crashes := 0
	crash := func(n int) { // and wait for the page to show them
		t.Helper()
		for range n {
			crashes++
			s.crash("mailer", fmt.Sprintf("crash %d.", crashes))
		}
		b.Shows("#crashes", fmt.Sprintf("crash %d.", crashes))
		b.Shows("#tree", fmt.Sprintf("%d restart", crashes))
	}
	crash(40)
	b.TabTo("#filter", 6)

	// The row stays under the focus, though another now comes before it.
	b.TabTo(firstLink, 16)
	b.Eval("window.held = focused")
	deep := lt.Start(t, t.Context(), deaf, proc.WithLoop(s.loop), proc.WithName("deeper"))
	for range 900 {
		lt.OK(t, deep.Send(nil))
	}
	b.Shows("#processes", "deeper")
	b.Holds(`focused === held && focused.textContent === "audit-log" && $("` + firstLink + `") === held`)
	b.Press(browsertest.Enter)
	b.fact("Mailbox", "730 of 1,000")
	b.Holds(`focused === $("#subject")`)
	b.Press(browsertest.Escape)
	b.Until(`$("#details").hidden && focused === held`)

	// So does a child in the tree, across its own restarts.
	b.TabTo("#tree li li a", 20)
	b.Eval("window.held = focused")
	crash(1)
	b.Holds(`focused === held && focused.textContent === "mailer"`)

	// A crash that is being read keeps its focus, its selection and its place on the screen.
	b.Eval(`all("#crashes summary")[30].focus()`)
	b.Press(browsertest.Enter)
	b.Eval(`[window.held = focused, getSelection().selectAllChildren(held.nextSibling), window.place = held.getBoundingClientRect().top]`)
	crash(70)
	b.Holds(`focused === held && held.parentNode.open && String(getSelection()).includes("crash 11.")`)
	b.Holds(`Math.abs(held.getBoundingClientRect().top - place) < 2`)
	b.Shows("#crash-note", "the last 64")
	b.Until(`!$(".plot:last-child small").textContent.endsWith("max 0") && $(".plot:last-child").textContent.includes("Restarts")`)
}

func TestPageSaysWhenItsDataIsOld(t *testing.T) {
	testenv.NeedLong(t)
	b, s := openShop(t)
	const line = `$(".plot .line")`
	runs := func(n int) { b.Until(fmt.Sprintf(`%s.getAttribute("d").split("M").length - 1 >= %d`, line, n)) }
	b.Eval("window.began = performance.timeOrigin")
	b.Until(line + ".getBBox().width > 1")
	b.Holds(line + `.getBBox().width <= (100 * (Date.now() - began)) / 60000 && $(".axis").textContent.includes("60 s")`)

	func() {
		s.frozen.Lock()
		defer s.frozen.Unlock()
		b.Shows("#status", "No answer · showing")
		b.Holds(`$("#status").className === "bad"`)
		b.Until(`["#plots", "#census", "#supervision"].every((s) => getComputedStyle($(s)).opacity < 0.5)`)
		b.Screenshot(filepath.Join(t.ArtifactDir(), "frozen.png"))
	}()
	b.Until(`$("#status").className === "live" && !$(".stale")`)
	runs(2)

	b.Click("#pause")
	b.Until(`/^Paused · showing .*, \d+ s ago/.test($("#status").textContent)`)
	b.Until(`((box) => box.x + box.width < 95)(` + line + `.getBBox())`) // 3 s, as a short pause may miss no answer
	b.Click("#pause")
	runs(3)
	b.Screenshot(filepath.Join(t.ArtifactDir(), "gaps.png"))
	s.Close()
	b.Shows("#status", "No data")
}

// TestScreenshot makes the manual's picture, and with -artifacts keeps more to be looked at.
func TestScreenshot(t *testing.T) {
	if !*update {
		t.Skip("only with -update")
	}
	b, s := openShop(t)
	for i := range 40 {
		switch time.Sleep(time.Second); i {
		case 8:
			s.crash("mailer", "smtp: 421 service not available")
		case 20:
			s.tell("mailer", func(*proc.Proc) error { return errors.New(strings.Fields("")[i]) })
		case 27:
			s.jam()
		case 35:
			s.breakLedger()
		}
	}
	b.Resize(1400, 1130)
	b.Eval(`all("#tree a").find((a) => a.textContent === "checkout").click()`)
	b.fact("Mailbox", "")
	b.Eval("focused.blur()")
	b.Screenshot("../docs/operating.png")
	b.Click("#close")
	b.Click("#theme")
	b.Resize(1400, 1500)
	b.Click("#crashes summary")
	b.Screenshot(filepath.Join(t.ArtifactDir(), "dark.png"))
}
