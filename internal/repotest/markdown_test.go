package repotest

import (
	"reflect"
	"strings"
	"testing"
)

// A block is a fenced block of a Markdown page.
type block struct {
	line       int
	lang, text string
	lead       string // the prose since the block before
}

// splitPage separates a page's fenced blocks from its prose.
func splitPage(page string) (blocks []block, prose string) {
	var all, part strings.Builder
	var open block
	var fence, indent string
	for i, line := range strings.Split(page, "\n") {
		trimmed := strings.TrimSpace(line)
		switch {
		case fence == "" && strings.HasPrefix(trimmed, "```"):
			info := strings.TrimLeft(trimmed, "`")
			fence = strings.TrimSuffix(trimmed, info)
			indent, _, _ = strings.Cut(line, "`")
			lang, _, _ := strings.Cut(strings.TrimSpace(info), " ")
			open = block{line: i + 1, lang: lang, lead: strings.TrimSpace(part.String())}
			part.Reset()
		case fence == "":
			all.WriteString(line + "\n")
			part.WriteString(line + "\n")
		case trimmed == fence:
			open.text, fence = part.String(), ""
			blocks = append(blocks, open)
			part.Reset()
		default:
			part.WriteString(strings.TrimPrefix(line, indent) + "\n")
		}
	}
	if fence != "" { // Markdown closes it at the end of the page
		open.text = part.String()
		blocks = append(blocks, open)
	}
	return blocks, all.String()
}

func TestSplitPage(t *testing.T) {
	blocks, prose := splitPage("a\n  ```go\n  x\n  ```\n\nOutput:\n````text\n```\n````\nb")
	want := []block{{2, "go", "x\n", "a"}, {7, "text", "```\n", "Output:"}}
	if !reflect.DeepEqual(blocks, want) || prose != "a\n\nOutput:\nb\n" {
		t.Errorf("got %+v and %q", blocks, prose)
	}
}
