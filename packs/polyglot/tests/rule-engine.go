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
}

func TestOrdering(t *testing.T) {
	suiteWant(t, true, suiteLeaf("age", "le", "30"), suiteLeaf("age", "ge", "30"), suiteLeaf("age", "lt", "100"),
		suiteLeaf("age", "lt", "30.5"), suiteLeaf("score", "gt", "7"), suiteLeaf("zero", "ge", "-1"),
		suiteLeaf("name", "gt", `"Zed"`), suiteLeaf("name", "le", `"mira"`), suiteLeaf("code", "lt", `"4"`))
	suiteWant(t, false, suiteLeaf("age", "lt", "30"), suiteLeaf("age", "gt", "30"), suiteLeaf("score", "le", "7"),
		suiteLeaf("score", "ge", "8"), suiteLeaf("name", "lt", `"mira"`), suiteLeaf("name", "ge", `"miro"`))
}

func TestMembership(t *testing.T) {
	suiteWant(t, true, suiteLeaf("name", "in", `["ida", "mira"]`), suiteLeaf("age", "in", `["x", true, 30]`),
		suiteLeaf("banned", "in", "[false]"))
	suiteWant(t, false, suiteLeaf("name", "in", `["miranda"]`), suiteLeaf("age", "in", `["30", 31]`),
		suiteLeaf("age", "in", "[]"))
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
}

func TestDottedPaths(t *testing.T) {
	suiteWant(t, true, suiteLeaf("user.plan", "eq", `"pro"`), suiteLeaf("user.home.floor", "gt", "3"))
	suiteWant(t, false, suiteLeaf("user.home.floor", "gt", "4"), suiteLeaf("user.age", "eq", "30"),
		suiteLeaf("name.first", "eq", `"mira"`))
}

func TestMissingFacts(t *testing.T) {
	suiteWant(t, false, suiteLeaf("height", "eq", "0"), suiteLeaf("height", "ne", "0"), suiteLeaf("height", "lt", "1"),
		suiteLeaf("height", "in", `[0, "", false]`), suiteLeaf("user.work.floor", "ne", "1"),
		suiteLeaf("age.years", "ne", "1"))
	suiteWant(t, true, `{"not": `+suiteLeaf("height", "eq", "0")+`}`)
	if got, err := suiteRun(t, `{"not": `+suiteYes+`}`, nil); !got || err != nil {
		t.Errorf("with nil facts: got %v, %v; want true, nil", got, err)
	}
}

func TestDifferentKinds(t *testing.T) {
	suiteWant(t, false, suiteLeaf("code", "eq", "30"), suiteLeaf("age", "eq", `"30"`), suiteLeaf("admin", "eq", `"true"`),
		suiteLeaf("zero", "eq", "false"), suiteLeaf("code", "ge", "30"), suiteLeaf("age", "le", `"99"`),
		suiteLeaf("admin", "ge", "0"), suiteLeaf("user", "eq", `"pro"`), suiteLeaf("user", "le", "1"))
	suiteWant(t, true, suiteLeaf("code", "ne", "30"), suiteLeaf("user", "ne", `"pro"`))
}

func TestMalformedRules(t *testing.T) {
	suiteWantError(t, ``, `{"and": [`, `[]`, `null`, `{}`, `{"xor": []}`, `{"and": [], "or": []}`,
		`{"and": `+suiteYes+`}`, `{"or": null}`, `{"not": [`+suiteYes+`]}`,
		`{"field": "age", "op": "eq"}`, `{"field": 7, "op": "eq", "value": 30}`,
		`{"field": "age", "op": "eq", "value": 30, "note": "x"}`,
		suiteLeaf("age", "like", "30"), suiteLeaf("age", "eq", "null"), suiteLeaf("age", "eq", "[30]"),
		suiteLeaf("admin", "lt", "true"), suiteLeaf("age", "in", "30"), suiteLeaf("age", "in", "[[30]]"))
}

func TestErrorsAreFoundEverywhere(t *testing.T) {
	bad := suiteLeaf("age", "like", "30")
	suiteWantError(t, `{"or": [`+suiteYes+`,`+bad+`]}`, `{"and": [`+suiteNo+`,`+bad+`]}`, `{"not": `+bad+`}`,
		`{"or": [`+suiteYes+`, {"not": {"and": [7]}}]}`, suiteLeaf("height", "like", "1"),
		suiteLeaf("height", "in", "1"), suiteLeaf("age", "in", "[30, null]"))
}
