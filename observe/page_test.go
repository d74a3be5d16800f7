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
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	firstRow  = "#processes tbody tr"
	firstLink = firstRow + " a"
	workers   = `#tree li:has(> .label [aria-label="Children of workers"])`
)

func openShop(t *testing.T) (*browser, *shop) {
	t.Helper()
	b := newBrowser(t)
	s := newShop(t)
	b.open(s.page)
	b.shows("#status", "Live")
	b.shows(firstRow, "audit-log")
	return b, s
}

// find opens the details of the first process that a filter finds.
func (b *browser) find(filter, name string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("location.hash = new URLSearchParams({q: %q, sort: 'name', order: 'asc'})", filter))
	b.until(fmt.Sprintf(`$(%q)?.textContent === %q && $("#range").textContent.includes("match")`, firstLink, name))
	b.click(firstLink)
	b.shows("#subject", name)
}

// fact waits until a line of the details has some text.
func (b *browser) fact(name, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`all("#details dl > div").some((d) => d.firstChild.textContent === %q && d.lastChild.textContent.includes(%q))`, name, text))
}

func (b *browser) follow(fact string) {
	b.t.Helper()
	b.fact(fact, "")
	b.eval(fmt.Sprintf(`all("#details dl > div").find((d) => d.firstChild.textContent === %q).querySelector("a").focus()`, fact))
	b.press(enter)
}

func TestPage(t *testing.T) {
	b, s := openShop(t)
	s.breakLedger()
	mailer := s.crash("mailer", "smtp: 421")
	s.loop.AddPanel("Queues", func(context.Context) ([]xtc.Table, error) {
		return []xtc.Table{{Title: "Outbox", Columns: []string{"Name", "Size"}, Rows: [][]string{{hostile, "7"}}, Warning: "behind"}}, nil
	})
	b.shows("#calls", "orders.place")

	// A child that cannot start comes first, and the rest of its siblings can be opened.
	b.shows(workers+" li", "database refused the login")
	b.shows("#tree li li .label", "workers")
	s.jam() // only now, as a child that is stalled comes first too
	b.shows(workers+" > .more", "and 18 more")
	b.click(workers + " > .more")
	b.shows(workers, "job-28")
	b.find("restarting", "ledger")
	b.shows("#details dl", "database refused the login")
	b.fact("Next try", "at ")

	// A crash leads to the process that exited, and that to the one that replaced it.
	b.until(`all("#crashes a").some((a) => a.textContent === "mailer")`)
	b.eval(`all("#crashes a").find((a) => a.textContent === "mailer").click()`)
	b.fact("PID", mailer.String())
	b.fact("Reason", "smtp: 421")
	b.shows("#history", "exit: smtp: 421")
	b.follow("Replaced by")
	b.fact("PID", s.pid("mailer").String())
	b.fact("Last exit", "smtp: 421")

	b.shows("#stalls", "job-01 waits for the reply to reports.export → reports is running")
	b.find("calls reports", "job-01")
	b.fact("Waits on", "reports is running")

	// A name and a reason stay text wherever they appear.
	odd, err := sup.StartChild(t.Context(), s.root, sup.Child{Name: hostile, Spec: obey, Restart: sup.Temporary})
	lt.OK(t, err)
	b.find("ONERROR", hostile)
	b.shows("#tree", hostile)
	b.shows("#panels td", hostile)
	lt.OK(t, odd.SendValue(explode))
	b.shows("#crashes", "observe_test.explode")
	b.fact("Reason", hostile)
	b.holds(`document.images.length === 1 && !document.body.textContent.includes("secret")`)
	lt.Equal(t, fmt.Sprint(do[[]object](b, "/se/log", object{"type": "browser"})), "[]")
}

func TestPageAtThreeWidths(t *testing.T) {
	testenv.NeedLong(t)
	b, s := openShop(t)
	s.breakLedger()
	s.jam()
	b.shows("#stalls", "reports")
	for _, width := range []int{1280, 900, 390} {
		b.resize(width, 800)
		b.eval(`$("#census").scrollIntoView()`)
		b.holds(`document.documentElement.scrollWidth <= innerWidth && $("#filter").offsetWidth >= 180`)
		b.holds(`["#filter", "th.name", "th.state", "th.depth", "th.restarts", "#next", "#status"].every((s) => visible($(s)))`)
		b.screenshot(filepath.Join(t.ArtifactDir(), fmt.Sprint(width, ".png")))

		// From the foot of the page, and with no scrolling, the details are in view.
		b.click("#crashes li:last-child a")
		b.fact("Reason", "connection lost")
		b.holds(`["#subject", "#close", "#details dd"].every((s) => visible($(s)))`)
		b.screenshot(filepath.Join(t.ArtifactDir(), fmt.Sprint(width, "-details.png")))
		b.click("#close")
	}
	b.act(`#sort option[value=fill]`, "click", object{}) // whose column is left out
	b.until(`location.hash.includes("sort=fill")`)

	b.resize(1280, 800)
	b.find("pricing", "pricing")
	b.fact("Waits on", "is on another node")
	b.shows("#history", `return of "rates.quote" (ok`)
	b.find("gallery", "gallery")
	b.fact("Waits on", "thumbnails is in a child OS process")
	b.find("remote", "thumbnails")

	s.addDurable()
	b.shows("#panels", "expire")
	b.find("b-1 durable", durable.Kind("basket").ID("b-1").String())
	b.shows("#range", "of 2 ")
	b.holds(`$("#processes tbody").rows.length === 2 && all("#tree a").filter((a) => a.textContent === "baskets").length === 1`)
	b.holds(`!document.body.textContent.includes("secret")`)
	b.click("#close")
	b.eval(`$("#panels").scrollIntoView()`)
	b.screenshot(filepath.Join(t.ArtifactDir(), "durable.png"))
}

func TestPageKeepsItsPlaceInTheURL(t *testing.T) {
	testenv.NeedLong(t)
	b, s := openShop(t)
	const background = "getComputedStyle(document.body).backgroundColor"
	light := b.eval(background)
	b.click("#theme")
	b.press("/job-")
	b.shows("#range", "1–15 of 29 that match")
	b.click("th.name button")
	b.click("#next")
	b.shows(firstRow, "job-15")
	b.click(firstLink)
	b.shows("#subject", "job-15")

	b.command("refresh")
	b.shows("#range", "16–29 of 29")
	b.shows("#subject", "job-15")
	b.holds(`$("#filter").value === "job-" && $("th.name").ariaSort === "ascending" && ` + background + ` !== "` + light + `"`)
	link := b.eval("location.href")
	b.command("back")
	b.until(`$("#details").hidden`)
	b.command("back")
	b.shows(firstRow, "job-00")

	b.open(s.page + "#q=" + bare(s.pid("orders")) + "&sort=nonsense&page=-3")
	b.shows("#range", "1–1 of 1")
	b.shows(firstRow, "orders")

	// A list that is cut says so.
	for range 101 {
		lt.Start(t, t.Context(), proc.Init(func(p *proc.Proc) (proc.Body, error) { return obey, p.Link(s.pid("orders")) }), proc.WithLoop(s.loop))
	}
	b.click(firstLink)
	b.fact("Links", "these are the first 100")

	// The next run gives the same numbers to other processes.
	next := lt.New(t)
	s.serve(t, next)
	for range 200 {
		lt.Start(t, t.Context(), obey, proc.WithLoop(next))
	}
	b.open(link)
	b.shows("#subject", "Another run")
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
		b.shows("#crashes", fmt.Sprintf("crash %d.", crashes))
		b.shows("#tree", fmt.Sprintf("%d restart", crashes))
	}
	crash(40)
	b.tabTo("#filter", 6)

	// The row stays under the focus, though another now comes before it.
	b.tabTo(firstLink, 16)
	b.eval("window.held = focused")
	deep := lt.Start(t, t.Context(), deaf, proc.WithLoop(s.loop), proc.WithName("deeper"))
	for range 900 {
		lt.OK(t, deep.Send(nil))
	}
	b.shows("#processes", "deeper")
	b.holds(`focused === held && focused.textContent === "audit-log" && $("` + firstLink + `") === held`)
	b.press(enter)
	b.fact("Mailbox", "730 of 1,000")
	b.holds(`focused === $("#subject")`)
	b.press(escape)
	b.until(`$("#details").hidden && focused === held`)

	// So does a child in the tree, across its own restarts.
	b.tabTo("#tree li li a", 20)
	b.eval("window.held = focused")
	crash(1)
	b.holds(`focused === held && focused.textContent === "mailer"`)

	// A crash that is being read keeps its focus, its selection and its place on the screen.
	b.eval(`all("#crashes summary")[30].focus()`)
	b.press(enter)
	b.eval(`[window.held = focused, getSelection().selectAllChildren(held.nextSibling), window.place = held.getBoundingClientRect().top]`)
	crash(70)
	b.holds(`focused === held && held.parentNode.open && String(getSelection()).includes("crash 11.")`)
	b.holds(`Math.abs(held.getBoundingClientRect().top - place) < 2`)
	b.shows("#crash-note", "the last 64")
	b.until(`!$(".plot:last-child small").textContent.endsWith("max 0") && $(".plot:last-child").textContent.includes("Restarts")`)
}

func TestPageSaysWhenItsDataIsOld(t *testing.T) {
	testenv.NeedLong(t)
	b, s := openShop(t)
	const line = `$(".plot .line")`
	runs := func(n int) { b.until(fmt.Sprintf(`%s.getAttribute("d").split("M").length - 1 >= %d`, line, n)) }
	b.eval("window.began = performance.timeOrigin")
	b.until(line + ".getBBox().width > 1")
	b.holds(line + `.getBBox().width <= (100 * (Date.now() - began)) / 60000 && $(".axis").textContent.includes("60 s")`)

	func() {
		s.frozen.Lock()
		defer s.frozen.Unlock()
		b.shows("#status", "No answer · showing")
		b.holds(`$("#status").className === "bad"`)
		b.until(`["#plots", "#census", "#supervision"].every((s) => getComputedStyle($(s)).opacity < 0.5)`)
		b.screenshot(filepath.Join(t.ArtifactDir(), "frozen.png"))
	}()
	b.until(`$("#status").className === "live" && !$(".stale")`)
	runs(2)

	b.click("#pause")
	b.until(`/^Paused · showing .*, ([3-9]|\d\d+) s ago/.test($("#status").textContent)`)
	b.click("#pause")
	runs(3)
	b.screenshot(filepath.Join(t.ArtifactDir(), "gaps.png"))
	s.Close()
	b.shows("#status", "No data")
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
	b.resize(1400, 1130)
	b.eval(`all("#tree a").find((a) => a.textContent === "checkout").click()`)
	b.fact("Mailbox", "")
	b.eval("focused.blur()")
	b.screenshot("../docs/operating.png")
	b.click("#close")
	b.click("#theme")
	b.resize(1400, 1500)
	b.click("#crashes summary")
	b.screenshot(filepath.Join(t.ArtifactDir(), "dark.png"))
}
