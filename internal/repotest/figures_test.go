package repotest

import (
	"regexp"
	"strings"
	"testing"
)

// A row of figures names its workload, says what that is, and has its figures in the other cells.
var figureRow = regexp.MustCompile("(?m)^\\| `([a-z-]+)`: [^|]+(\\|.*)$")

func TestReadmeHasTheManualsFigures(t *testing.T) {
	measured := map[string]string{}
	for _, row := range figureRow.FindAllStringSubmatch(read(t, "docs/performance.md"), -1) {
		measured[row[1]] = row[2]
	}
	_, section, _ := strings.Cut(read(t, "README.md"), "\n## Speed\n")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := figureRow.FindAllStringSubmatch(section, -1)
	for _, row := range rows {
		if row[2] != measured[row[1]] {
			t.Errorf("for %s the README has %s and docs/performance.md %s", row[1], row[2], measured[row[1]])
		}
	}
	if rest := figureRow.ReplaceAllString(section, ""); len(rows) == 0 || strings.Contains(rest, "×") {
		t.Errorf("the README's ratios must all be in rows that name a workload; %d rows do", len(rows))
	}
}
