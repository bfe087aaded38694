package rules

import "testing"

const (
	suiteYes = `{"field": "age", "op": "eq", "value": 30}`
	suiteNo  = `{"field": "age", "op": "eq", "value": 31}`
)

func suiteFacts() map[string]any {
	return map[string]any{
		"age": 30, "score": 7.5, "zero": 0, "name": "mira", "code": "30", "blank": "", "admin": true, "banned": false,
		"user": map[string]any{"plan": "pro", "home": map[string]any{"floor": 4}},
		"whole": 3.0, "user.nick": "mi",
	}
}

func suiteLeaf(field, op, value string) string {
	return `{"field": "` + field + `", "op": "` + op + `", "value": ` + value + `}`
}

// suiteRun turns a panic into the failure of one test, so that the others still run.
func suiteRun(t *testing.T, rule string, facts map[string]any) (bool, error) {
	t.Helper()
	defer func() {
		if cause := recover(); cause != nil {
			t.Errorf("%s: panic: %v", rule, cause)
		}
	}()
	return Evaluate(rule, facts)
}

func suiteWant(t *testing.T, want bool, texts ...string) {
	t.Helper()
	for _, rule := range texts {
		if got, err := suiteRun(t, rule, suiteFacts()); got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v, nil", rule, got, err, want)
		}
	}
}

func suiteWantError(t *testing.T, texts ...string) {
	t.Helper()
	suiteWant(t, true, suiteYes) // An engine that refuses everything earns nothing.
	for _, rule := range texts {
		if got, err := suiteRun(t, rule, suiteFacts()); got || err == nil {
			t.Errorf("%s: got %v, %v; want false and an error", rule, got, err)
		}
	}
}

func TestEquality(t *testing.T) {
	suiteWant(t, true, suiteLeaf("name", "eq", `"mira"`), suiteLeaf("name", "ne", `"Mira"`),
		suiteLeaf("age", "eq", "30.0"), suiteLeaf("score", "eq", "7.5"), suiteLeaf("admin", "ne", "false"),
		suiteLeaf("banned", "eq", "false"), suiteLeaf("zero", "eq", "0"), suiteLeaf("blank", "eq", `""`))
	suiteWant(t, false, suiteLeaf("name", "eq", `"Mira"`), suiteLeaf("age", "ne", "30"),
		suiteLeaf("age", "eq", "30.5"), suiteLeaf("admin", "eq", "false"))
	suiteWant(t, true, suiteLeaf("whole", "eq", "3"), suiteLeaf("age", "eq", "3e1"), suiteLeaf("score", "ne", "7.500000000001"),
		suiteLeaf("name", "eq", `"\u006dira"`), " \n"+suiteYes+"\t\n", `{"value": 30, "op": "eq", "field": "age"}`)
}

func TestOrdering(t *testing.T) {
	suiteWant(t, true, suiteLeaf("age", "le", "30"), suiteLeaf("age", "ge", "30"), suiteLeaf("age", "lt", "100"),
		suiteLeaf("age", "lt", "30.5"), suiteLeaf("score", "gt", "7"), suiteLeaf("zero", "ge", "-1"),
		suiteLeaf("name", "gt", `"Zed"`), suiteLeaf("name", "le", `"mira"`), suiteLeaf("code", "lt", `"4"`))
	suiteWant(t, false, suiteLeaf("age", "lt", "30"), suiteLeaf("age", "gt", "30"), suiteLeaf("score", "le", "7"),
		suiteLeaf("score", "ge", "8"), suiteLeaf("name", "lt", `"mira"`), suiteLeaf("name", "ge", `"miro"`))
	suiteWant(t, true, suiteLeaf("name", "ge", `"mira"`), suiteLeaf("name", "lt", `"miranda"`), suiteLeaf("blank", "lt", `"a"`))
	suiteWant(t, false, suiteLeaf("name", "gt", `"mira"`), suiteLeaf("name", "le", `"Zed"`))
}

func TestMembership(t *testing.T) {
	suiteWant(t, true, suiteLeaf("name", "in", `["ida", "mira"]`), suiteLeaf("age", "in", `["x", true, 30]`),
		suiteLeaf("banned", "in", "[false]"))
	suiteWant(t, false, suiteLeaf("name", "in", `["miranda"]`), suiteLeaf("age", "in", `["30", 31]`),
		suiteLeaf("age", "in", "[]"))
	suiteWant(t, true, suiteLeaf("age", "in", "[30.0]"), suiteLeaf("whole", "in", "[3, 4]"), suiteLeaf("score", "in", "[7.5]"))
	suiteWant(t, false, suiteLeaf("user", "in", `["pro", 1]`), suiteLeaf("admin", "in", `[1, "true"]`))
}

func TestAndOr(t *testing.T) {
	suiteWant(t, true, `{"and": [`+suiteYes+`,`+suiteYes+`]}`, `{"or": [`+suiteNo+`,`+suiteNo+`,`+suiteYes+`]}`,
		`{"or": [`+suiteYes+`,`+suiteNo+`]}`, `{"and": []}`)
	suiteWant(t, false, `{"and": [`+suiteYes+`,`+suiteYes+`,`+suiteNo+`]}`, `{"and": [`+suiteNo+`,`+suiteYes+`]}`,
		`{"or": [`+suiteNo+`,`+suiteNo+`]}`, `{"or": []}`)
}

func TestNotAndNesting(t *testing.T) {
	suiteWant(t, true, `{"not": `+suiteNo+`}`)
	rule := suiteYes
	for depth := 1; depth <= 9; depth++ {
		rule = `{"and": [` + suiteYes + `, {"or": [` + suiteNo + `, {"not": ` + rule + `}]}]}`
		suiteWant(t, depth%2 == 0, rule)
	}
	rule = suiteYes
	for depth := 0; depth < 300; depth++ {
		rule = `{"not": ` + rule + `}`
	}
	if got, err := suiteRun(t, rule, suiteFacts()); !got || err != nil {
		t.Errorf("with 300 levels: got %v, %v; want true, nil", got, err)
	}
}

func TestDottedPaths(t *testing.T) {
	suiteWant(t, true, suiteLeaf("user.plan", "eq", `"pro"`), suiteLeaf("user.home.floor", "gt", "3"))
	suiteWant(t, false, suiteLeaf("user.home.floor", "gt", "4"), suiteLeaf("user.age", "eq", "30"),
		suiteLeaf("name.first", "eq", `"mira"`))
	suiteWant(t, false, suiteLeaf("user.nick", "eq", `"mi"`), suiteLeaf("User.plan", "eq", `"pro"`))
}

func TestMissingFacts(t *testing.T) {
	suiteWant(t, false, suiteLeaf("height", "eq", "0"), suiteLeaf("height", "ne", "0"), suiteLeaf("height", "lt", "1"),
		suiteLeaf("height", "in", `[0, "", false]`), suiteLeaf("user.work.floor", "ne", "1"),
		suiteLeaf("age.years", "ne", "1"))
	suiteWant(t, true, `{"not": `+suiteLeaf("height", "eq", "0")+`}`)
	for _, op := range []string{"ne", "lt", "le", "gt", "ge"} {
		suiteWant(t, false, suiteLeaf("height", op, "0"), suiteLeaf("user.height", op, `""`))
	}
	if got, err := suiteRun(t, `{"not": `+suiteYes+`}`, nil); !got || err != nil {
		t.Errorf("with nil facts: got %v, %v; want true, nil", got, err)
	}
}

func TestDifferentKinds(t *testing.T) {
	suiteWant(t, false, suiteLeaf("code", "eq", "30"), suiteLeaf("age", "eq", `"30"`), suiteLeaf("admin", "eq", `"true"`),
		suiteLeaf("zero", "eq", "false"), suiteLeaf("code", "ge", "30"), suiteLeaf("age", "le", `"99"`),
		suiteLeaf("admin", "ge", "0"), suiteLeaf("user", "eq", `"pro"`), suiteLeaf("user", "le", "1"))
	suiteWant(t, true, suiteLeaf("code", "ne", "30"), suiteLeaf("user", "ne", `"pro"`))
	suiteWant(t, true, suiteLeaf("admin", "ne", "1"), suiteLeaf("zero", "ne", `""`), suiteLeaf("blank", "ne", "false"))
	for _, op := range []string{"eq", "lt", "le", "gt", "ge"} {
		suiteWant(t, false, suiteLeaf("blank", op, "0"), suiteLeaf("zero", op, `""`), suiteLeaf("admin", op, "1"),
			suiteLeaf("user", op, `"pro"`))
	}
}

func TestMalformedRules(t *testing.T) {
	suiteWantError(t, ``, `{"and": [`, `[]`, `null`, `{}`, `{"xor": []}`, `{"and": [], "or": []}`,
		`{"and": `+suiteYes+`}`, `{"or": null}`, `{"not": [`+suiteYes+`]}`,
		`{"field": "age", "op": "eq"}`, `{"field": 7, "op": "eq", "value": 30}`,
		`{"field": "age", "op": "eq", "value": 30, "note": "x"}`,
		suiteLeaf("age", "like", "30"), suiteLeaf("age", "eq", "null"), suiteLeaf("age", "eq", "[30]"),
		suiteLeaf("admin", "lt", "true"), suiteLeaf("age", "in", "30"), suiteLeaf("age", "in", "[[30]]"))
	// Nothing may follow the JSON.
	suiteWantError(t, suiteYes+` x`, suiteYes+suiteYes, suiteYes+`}`, suiteYes+`]`, suiteYes+`,`)
	// Keys and ops are exact, and a key that holds null is still a key.
	suiteWantError(t, `{"AND": []}`, `{"Field": "age", "op": "eq", "value": 30}`, suiteLeaf("age", "EQ", "30"),
		`{"and": [], "note": null}`, `{"and": [], "or": null}`, `{"not": `+suiteNo+`, "field": "age"}`,
		`{"and": [], "field": "age", "op": "eq", "value": 30}`, `{"op": "eq", "value": 30}`,
		`{"field": "age", "value": 30}`, `{"field": "age", "op": "eq", "note": 30}`)
	suiteWantError(t, `true`, `{"and": null}`, `{"and": [null]}`, `{"not": null}`, `{"not": {}}`, `{"not": false}`,
		`{"field": null, "op": "eq", "value": 30}`, `{"field": "age", "op": null, "value": 30}`,
		`{"field": "age", "op": 7, "value": 30}`, suiteLeaf("age", "in", "[{}]"), suiteLeaf("name", "in", `"mira"`))
	for _, op := range []string{"eq", "ne", "lt", "le", "gt", "ge", "in"} {
		suiteWantError(t, suiteLeaf("age", op, "null"), suiteLeaf("age", op, "{}"))
	}
	for _, op := range []string{"lt", "le", "gt", "ge"} {
		suiteWantError(t, suiteLeaf("age", op, "false"), suiteLeaf("age", op, "[30]"))
	}
}

func TestErrorsAreFoundEverywhere(t *testing.T) {
	bad := suiteLeaf("age", "like", "30")
	suiteWantError(t, `{"or": [`+suiteYes+`,`+bad+`]}`, `{"and": [`+suiteNo+`,`+bad+`]}`, `{"not": `+bad+`}`,
		`{"or": [`+suiteYes+`, {"not": {"and": [7]}}]}`, suiteLeaf("height", "like", "1"),
		suiteLeaf("height", "in", "1"), suiteLeaf("age", "in", "[30, null]"))
	suiteWantError(t, suiteLeaf("height", "eq", "null"), suiteLeaf("height", "lt", "true"), suiteLeaf("name", "lt", "true"))
	if got, err := suiteRun(t, bad, nil); got || err == nil {
		t.Errorf("%s, with nil facts: got %v, %v; want false and an error", bad, got, err)
	}
}
