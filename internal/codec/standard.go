package codec

import (
	"errors"
	"math"
	"math/big"
	"net"
	"net/url"
	"reflect"
	"time"
)

var timeType = reflect.TypeFor[time.Time]()

// standardPlan knows the types of the standard library whose marshalling methods would lose
// something. A known type with no plan is encoded by its kind.
func standardPlan(t reflect.Type) (p *plan, known bool) {
	switch t {
	case timeType: // its methods refuse some years and zones
		return withZero(plan{encode: encodeTime, decode: decodeTime}), true
	case reflect.TypeFor[big.Int](): // as a number, it can take the place of any integer
		return withZero(plan{encode: encodeBig, decode: decodeBig}), true
	case reflect.TypeFor[big.Float](): // its text is read back with 64 bits
		return rulePlan(t, RuleOf((*big.Float).GobEncode, (*big.Float).GobDecode)), true
	case reflect.TypeFor[net.IP](): // four bytes come back as sixteen
		return nil, true
	case reflect.TypeFor[url.URL](): // one that was not parsed may come back with other fields
		return nil, true
	case reflect.TypeFor[url.Userinfo]():
		r := RuleOf(marshalUserinfo, unmarshalUserinfo)
		r.Text = true
		return rulePlan(t, r), true
	}
	return nil, false
}

func marshalUserinfo(u *url.Userinfo) ([]byte, error) { return []byte(u.String()), nil }

func unmarshalUserinfo(u *url.Userinfo, text []byte) error {
	parsed, err := url.Parse("//" + string(text) + "@host")
	if err != nil || parsed.User == nil {
		return errors.New("the string is no user of a URL") // err would show the password
	}
	*u = *parsed.User
	return nil
}

// The Unix times at which the years 0 and 10000 start.
const year0, year10000 = -62167219200, 253402300800

// encodeTime keeps the instant and the offset from UTC.
func encodeTime(e *encoder, v reflect.Value) error {
	t := v.Addr().Interface().(*time.Time)
	_, offset := t.Zone()
	const day = 24 * 60 * 60
	if local := t.Unix() + int64(offset); local >= year0 && local < year10000 && offset%60 == 0 && -day < offset && offset < day {
		var room [len(time.RFC3339Nano)]byte
		text := t.AppendFormat(room[:0], time.RFC3339Nano)
		e.tag(tagTime)
		e.buf = append(appendHead(e.buf, majorText, uint64(len(text))), text...)
		return nil
	}
	e.tag(tagFarTime)
	err := e.open(majorArray, 3)
	e.buf = appendInt(appendInt(appendInt(e.buf, t.Unix()), int64(t.Nanosecond())), int64(offset))
	e.depth--
	return err
}

var errNoTime = errors.New("the value is no time")

func decodeTime(d *decoder, v reflect.Value) (err error) {
	t := v.Addr().Interface().(*time.Time)
	if d.acceptTag(tagFarTime) {
		*t, err = d.farTime()
		return err
	}
	d.acceptTag(tagTime)
	text, err := d.text(timeType)
	if err == nil && t.UnmarshalText(text) != nil {
		return errNoTime
	}
	return err
}

// farTime reads what follows tagFarTime.
func (r *reader) farTime() (time.Time, error) {
	var parts [3]int64
	n, err := r.open(majorArray, timeType)
	for i := 0; i < min(n, len(parts)) && err == nil; i++ {
		parts[i], err = r.int64(timeType)
	}
	r.depth--
	seconds, nanos, offset := parts[0], parts[1], parts[2]
	if err != nil || n != len(parts) || nanos < 0 || nanos >= 1e9 || offset < math.MinInt || offset > math.MaxInt {
		return time.Time{}, errNoTime
	}
	// The zone is chosen as time.Parse chooses it.
	t := time.Unix(seconds, nanos)
	switch _, local := t.Zone(); int(offset) {
	case 0:
		return t.UTC(), nil
	case local:
		return t, nil
	}
	return t.In(time.FixedZone("", int(offset))), nil
}

func encodeBig(e *encoder, v reflect.Value) error {
	n, major, tag := v.Addr().Interface().(*big.Int), byte(majorUint), uint64(tagBig)
	if n.Sign() < 0 {
		n, major, tag = new(big.Int).Not(n), majorNegative, tagBigNegative
	}
	if n.IsUint64() {
		e.buf = appendHead(e.buf, major, n.Uint64())
	} else {
		e.tag(tag)
		e.buf = appendBytes(e.buf, n.Bytes())
	}
	return nil
}

func decodeBig(d *decoder, v reflect.Value) error { return d.bigInt(v.Addr().Interface().(*big.Int)) }

func (r *reader) bigInt(z *big.Int) (err error) {
	t := reflect.TypeFor[big.Int]()
	negative := r.acceptTag(tagBigNegative)
	if negative || r.acceptTag(tagBig) {
		var data []byte
		data, err = r.text(t)
		z.SetBytes(data)
	} else {
		var n uint64
		n, negative, err = r.integer(t)
		z.SetUint64(n)
	}
	if negative {
		z.Not(z)
	}
	return err
}
