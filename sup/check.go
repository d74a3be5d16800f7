package sup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultMaxRestarts = 3
	defaultWithin      = 5 * time.Second
	defaultMaxBackoff  = 30 * time.Second
	defaultShutdown    = 5 * time.Second
	killGrace          = 5 * time.Second // for a killed process to exit in
	maxDepth           = 100             // a Tree can be made to contain itself
)

var errNoAutoShutdown = badField("Significant", "needs a tree with another AutoShutdown", Never)

func badField(field, problem string, value any) error {
	return fmt.Errorf("%s %s: %v", field, problem, value)
}

// checked returns a copy of t with its defaults, which shares no slice with it. The
// error begins with the path of the field at fault.
func (t Tree) checked(depth int) (Tree, error) {
	switch {
	case depth > maxDepth:
		return t, badField("Children", "nest too deeply", depth)
	case t.Strategy < OneForOne || t.Strategy > RestForOne:
		return t, badField("Strategy", "is unknown", t.Strategy)
	case t.AutoShutdown < Never || t.AutoShutdown > AllSignificant:
		return t, badField("AutoShutdown", "is unknown", t.AutoShutdown)
	case t.MaxRestarts < NoRestarts:
		return t, badField("MaxRestarts", "is negative", t.MaxRestarts)
	case t.Within < 0:
		return t, badField("Within", "is negative", t.Within)
	case t.MinBackoff < 0:
		return t, badField("MinBackoff", "is negative", t.MinBackoff)
	case t.MaxBackoff != 0 && t.MaxBackoff < t.MinBackoff:
		return t, badField("MaxBackoff", "is below MinBackoff", t.MaxBackoff)
	case t.MaxBackoff != 0 && t.MinBackoff == 0:
		return t, badField("MaxBackoff", "needs a MinBackoff", t.MaxBackoff)
	}
	t.MaxRestarts, t.Within = cmp.Or(t.MaxRestarts, defaultMaxRestarts), cmp.Or(t.Within, defaultWithin)
	if t.MinBackoff > 0 {
		t.MaxBackoff = cmp.Or(t.MaxBackoff, max(t.MinBackoff, defaultMaxBackoff))
	}
	t.Children = slices.Clone(t.Children)
	ids, names := map[string]bool{}, map[string]bool{}
	for i, c := range t.Children {
		c, err := c.checked(depth)
		switch {
		case err != nil:
		case c.Significant && t.AutoShutdown == Never:
			err = errNoAutoShutdown
		case names[c.Name]:
			err = badField("Name", "is repeated", fmt.Sprintf("%q", c.Name))
		case ids[c.ID]:
			err = badField("ID", "is repeated", fmt.Sprintf("%q", c.ID))
		}
		if err != nil {
			return t, fmt.Errorf("Children[%d].%w", i, err) //nolint:staticcheck // a field's name
		}
		t.Children[i], ids[c.ID], names[c.Name] = c, c.ID != "", c.Name != ""
	}
	return t, nil
}

// checked is Tree.checked for a child of a tree at the given depth.
func (c Child) checked(depth int) (Child, error) {
	if t, ok := c.Spec.(*Tree); ok {
		if c.Spec = nil; t != nil {
			c.Spec = *t
		}
	}
	c.Options = slices.Clone(c.Options)
	o := core.NewOptions(c.Options)
	c.Name = cmp.Or(c.Name, o.Name)
	c.ID = cmp.Or(c.ID, c.Name)
	switch {
	case c.Spec == nil:
		return c, badField("Spec", "is missing", nil)
	case o.Err != nil:
		return c, badField("Options", "are wrong", o.Err)
	case len(c.Name) > core.MaxName:
		return c, badField("Name", "has too many bytes", len(c.Name))
	case c.Restart < Permanent || c.Restart > Temporary:
		return c, badField("Restart", "is unknown", c.Restart)
	case c.Significant && c.Restart == Permanent:
		return c, badField("Significant", "needs a child that can finish, but Restart is", c.Restart)
	case c.Shutdown < 0:
		return c, badField("Shutdown", "is negative", c.Shutdown)
	}
	if t, ok := c.Spec.(Tree); ok {
		t, err := t.checked(depth + 1)
		if err != nil {
			return c, fmt.Errorf("Spec.%w", err) //nolint:staticcheck // a field's name
		}
		c.Spec, c.Shutdown = t, cmp.Or(c.Shutdown, xtc.Forever)
	}
	if _, ok := c.Spec.(interface{ StopsInTime() }); ok { // a cluster's host or standby
		c.Shutdown = cmp.Or(c.Shutdown, xtc.Forever)
	}
	return c, nil
}

// shutdown returns the time from Stop to Kill for p, a process of c. Only p can tell that a
// Spec of the user's has started a tree.
func (c *Child) shutdown(p *core.Proc) time.Duration {
	if p.StartedAs(treeKind) {
		return cmp.Or(c.Shutdown, xtc.Forever)
	}
	return cmp.Or(c.Shutdown, defaultShutdown)
}
