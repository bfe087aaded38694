//! `dyno diff`: what changed from one run to another, and whether it is more than noise.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::cells;
use super::markdown::{Page, interval, points, row};
use super::{effort, method, needles, speed};
use crate::folder::Run;
use crate::record::Values;
use crate::{privacy, stats, text};

/// Repetitions in one run vary less than runs do, so a change in speed must also be this large.
const LEAST_SPEED_CHANGE: f64 = 0.05;

#[derive(Default)]
pub struct Diff {
    pub page: Page,
    pub rows: Vec<Values>,
    pub regressions: Vec<String>,
}

/// Pairs things of one group by name. Where each run has only one in a group, those two are paired.
fn matched<'a, T>(old: &'a [T], new: &'a [T], key: impl Fn(&T) -> (String, String)) -> Vec<(&'a T, Option<&'a T>)> {
    let in_group = |side: &'a [T], group: &str| side.iter().filter(|other| key(other).0 == group).collect::<Vec<_>>();
    let partner = |item: &T| match (in_group(old, &key(item).0).as_slice(), in_group(new, &key(item).0).as_slice()) {
        ([_], [only]) => Some(*only),
        (_, others) => others.iter().find(|other| key(other) == key(item)).copied(),
    };
    old.iter().map(|item| (item, partner(item))).collect()
}

fn both(old: &str, new: &str) -> String {
    if old == new { old.to_owned() } else { format!("{old} → {new}") }
}

/// Welch's test, two-sided. None when either side has one sample.
fn welch(a: &[f64], b: &[f64]) -> Option<f64> {
    let (na, nb) = (a.len() as f64, b.len() as f64);
    let (va, vb) = (stats::deviation(a)?.powi(2) / na, stats::deviation(b)?.powi(2) / nb);
    let freedom = (va + vb).powi(2) / (va * va / (na - 1.0) + vb * vb / (nb - 1.0));
    Some(2.0 * StudentsT::new(0.0, 1.0, freedom).ok()?.sf((stats::mean(a)? - stats::mean(b)?).abs() / (va + vb).sqrt()))
}

fn flatten(path: String, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| flatten(format!("{path} {key}").trim().to_owned(), field, into))
        }
        Value::Null => {}
        other => drop(into.insert(path, privacy::anonymous(&text::plain(other)))),
    }
}

/// Every setting and hash of a run, by name.
fn settings(run: &Run) -> BTreeMap<String, String> {
    let (manifest, mut all) = (&run.setup.manifest, BTreeMap::new());
    let devices: Vec<_> = manifest
        .devices
        .iter()
        .map(|device| {
            text::join(
                [Some(&device.description), device.driver.as_ref(), device.driver_version.as_ref()]
                    .into_iter()
                    .flatten(),
                " ",
            )
        })
        .collect();
    let general = json!({"build": manifest.build, "machine": manifest.machine, "devices": devices, "scorer_version": manifest.scorer_version, "template_date": manifest.template_date, "haystack_hash": manifest.haystack_hash, "prices": manifest.prices, "defaults": manifest.defaults});
    flatten(String::new(), &general, &mut all);
    run.setup.plan.jobs.iter().for_each(|(job, values)| flatten(format!("plan {job}"), &json!(values), &mut all));
    manifest.packs.iter().for_each(|pack| {
        flatten(format!("pack {}", pack.name), &json!({"version": pack.version, "hash": pack.hash}), &mut all)
    });
    for model in &manifest.models {
        let place =
            if manifest.models.len() == 1 { "model".to_owned() } else { format!("model {}", run.name(&model.label)) };
        let mut facts = json!(model.entry);
        (facts["name"], facts["template"]) = (json!(run.name(&model.label)), Value::Null);
        facts["served_model"] = json!(run.served(&model.label));
        facts["sampling_used"] = json!(
            Some(method::samplings(run, &model.label))
                .filter(|all| !all.is_empty())
                .map(|all| text::join(all.keys(), "; "))
        );
        if let Some(identity) = run.setup.identity(&run.state, &model.label) {
            (facts["source"], facts["weights_hash"], facts["template_hash"]) =
                (Value::Null, json!(identity.weights_hash), json!(identity.template_hash));
        }
        flatten(place.clone(), &facts, &mut all);
        for used in run.state.engine_uses.iter().filter(|used| used.model == model.label) {
            flatten(
                format!("{place} {}{} engine", used.job, run.title("", &used.axes)),
                &json!(used.settings),
                &mut all,
            );
        }
    }
    all
}

impl Diff {
    fn keep(&mut self, row: Value, regression: bool) {
        if regression {
            self.regressions.push(format!("{}: {}", text::plain(&row["name"]), text::plain(&row["verdict"])));
        }
        if let Value::Object(mut row) = row {
            row.insert("regression".into(), regression.into());
            self.rows.push(row);
        }
    }

    fn missing(&mut self, kind: &str, name: String) {
        self.page.list([format!("{name} is in the first run only.")]);
        self.keep(json!({"kind": kind, "name": name, "verdict": "the second run lacks it"}), true);
    }

    fn packs(&mut self, a: &Run, b: &Run) {
        let (old, new) = (cells::all(a), cells::all(b));
        let by_model = matched(&old, &new, |summary| {
            (format!("{} {}", summary.cell.pack, summary.setting()), summary.title.clone())
        });
        let by_cell = matched(&old, &new, |summary| (summary.cell.pack.clone(), summary.name()));
        for ((old, new), (_, other)) in by_model.into_iter().zip(by_cell) {
            let new = new.or(other);
            let Some((new, paired)) = new.and_then(|new| Some((new, new.paired_with(old)?))) else {
                self.missing("pack", format!("{} on {}", old.name(), old.cell.pack));
                continue;
            };
            let (name, gains) =
                (format!("{} on {}", both(&old.name(), &new.name()), old.cell.pack), new.gains_over(old));
            let verdict = if new.is_whole() {
                effort::verdict(&paired)
            } else {
                format!("some rows of the second run have no score; the rest are {}", effort::verdict(&paired))
            };
            let (all, common) =
                (old.tally(|_| true, |_| true).len(), gains.iter().map(|(id, _)| *id).collect::<BTreeSet<_>>());
            let [before, after] =
                [old, new].map(|summary| summary.rate(|case| common.contains(&*case.id), |item| item.passed()));
            self.page.heading(2, &name);
            let mut table = vec![
                row!["measure" => "pass rate", ">before" => old.marked(interval(before)), ">after" => new.marked(interval(after)), ">change" => points(paired.gain)],
            ];
            let mut record = json!({"kind": "pack", "name": name, "before": before, "after": after, "paired": paired, "verdict": verdict});
            record["cut_off"] = json!({"before": old.cut_off_share(), "after": new.cut_off_share()});
            for (unit, decimals, pick) in cells::COSTS {
                if let [Some(before), Some(after)] =
                    [old, new].map(|summary| summary.mean(|reply, done| pick(summary.run, reply, done)))
                {
                    let change =
                        if before > 0.0 { format!("{:+.1}%", (after / before - 1.0) * 100.0) } else { String::new() };
                    table.push(row!["measure" => format!("{unit} a call"), ">before" => format!("{before:.decimals$}"), ">after" => format!("{after:.decimals$}"), ">change" => change]);
                    record[unit] = json!({"before": before, "after": after});
                }
            }
            self.page.table(table);
            let flips = [("better", 1.0), ("worse", -1.0)].map(|(word, sign)| {
                record[word] = gains.iter().filter(|(_, gain)| gain * sign > 1e-12).map(|(id, _)| *id).collect();
                format!("Cases that got {word}: {}", effort::moved(&gains, sign, 200))
            });
            self.page.list(
                [format!("Over {} in common: {verdict}.", text::count(paired.cases, "case"))].into_iter().chain(flips),
            );
            self.keep(record, !new.is_whole() || paired.is_loss());
            if paired.cases < all {
                self.missing("pack", format!("{name}: a score for {}", text::count(all - paired.cases, "case")));
            }
        }
    }

    fn speed(&mut self, a: &Run, b: &Run) {
        let [old, new] = [a, b].map(|run| {
            speed::measured(run)
                .into_iter()
                .map(|(record, found)| (run.title(&record.head.model, &record.head.axes), record, found))
                .collect::<Vec<_>>()
        });
        let mut table = Vec::new();
        for ((title, record, found), new) in
            matched(&old, &new, |(title, record, _)| (record.test.to_string(), title.clone()))
        {
            let Some((new_title, new_record, new_found)) = new else {
                self.missing("speed", format!("{title} {}", record.test));
                continue;
            };
            let (before, after) = (found.rates(&record.test), new_found.rates(&record.test));
            let (change, p) = (
                stats::mean(&after).zip(stats::mean(&before)).map_or(0.0, |(after, before)| after / before - 1.0),
                welch(&before, &after),
            );
            // Contention only slows a test, so it can hide a change in one direction and feign one in the other.
            let contended = [found, new_found].map(|side| side.is_contended() == Some(true));
            let verdict = match p {
                _ if contended.contains(&true) => "cannot tell: contended",
                None => "too few repetitions to tell",
                Some(p) if p >= 0.05 || change.abs() < LEAST_SPEED_CHANGE => "within the noise",
                Some(_) if change > 0.0 => "clearly faster",
                Some(_) => "clearly slower",
            };
            let name = format!("{} {}", both(title, new_title), record.test);
            let marked = |record, found| speed::rate(record, found) + &speed::marks(&speed::doubts(record, found));
            let may_be_slower = contended[0] || (contended[1] && change <= -LEAST_SPEED_CHANGE);
            table.push(row!["speed" => name, ">t/s before" => marked(record, found), ">after" => marked(new_record, new_found), ">change" => format!("{:+.1}%", change * 100.0), "verdict" => verdict]);
            self.keep(json!({"kind": "speed", "name": name, "before": stats::mean(&before), "after": stats::mean(&after), "p": p, "verdict": verdict}), verdict == "clearly slower" || may_be_slower);
        }
        self.page.table(table);
    }

    fn needles(&mut self, a: &Run, b: &Run) -> Result<()> {
        let (old, new, mut table) = (needles::sweeps(a)?, needles::sweeps(b)?, Vec::new());
        for (old, new) in matched(&old, &new, |sweep| (sweep.task.to_string(), sweep.title.clone())) {
            let Some(before) = &old.finding else { continue };
            let Some((new, after)) = new.and_then(|new| Some((new, new.finding.as_ref()?))) else {
                self.missing("needle", format!("the {} finding of {}", old.task, old.title));
                continue;
            };
            // Only brackets that do not overlap show a change.
            let shorter = |this: &crate::needle::finding::Finding, other: &crate::needle::finding::Finding| {
                other.held.is_some_and(|held| {
                    this.failed.or(this.held.is_none().then_some(this.shortest)).is_some_and(|failed| failed <= held)
                })
            };
            let verdict = if shorter(after, before) {
                "shorter"
            } else if shorter(before, after) {
                "longer"
            } else {
                "no clear difference"
            };
            let name = format!("{}, {}", both(&old.title, &new.title), old.task);
            table.push(row!["effective length" => name, "before" => before.brief(), "after" => after.brief(), "verdict" => verdict]);
            self.keep(
                json!({"kind": "needle", "name": name, "before": before, "after": after, "verdict": verdict}),
                verdict == "shorter",
            );
        }
        self.page.table(table);
        Ok(())
    }

    pub fn of(a: &Run, b: &Run) -> Result<Diff> {
        let mut diff = Diff::default();
        diff.speed(a, b);
        diff.needles(a, b)?;
        diff.packs(a, b);
        ensure!(
            diff.rows.iter().any(|row| row.contains_key("after")),
            "{} and {} have no test, needle sweep or case in common",
            a.path.display(),
            b.path.display()
        );
        let (old, new, mut table) = (settings(a), settings(b), Vec::new());
        for name in old
            .keys()
            .chain(new.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(|name| old.get(*name) != new.get(*name))
        {
            let shown = |side: &BTreeMap<String, String>| {
                side.get(name).map_or("not set".to_owned(), |value| text::excerpt(value, 64))
            };
            table.push(row!["setting" => name, "before" => shown(&old), "after" => shown(&new)]);
            diff.keep(json!({"kind": "setting", "name": name, "before": old.get(name), "after": new.get(name)}), false);
        }
        diff.page.heading(2, "Settings and hashes that differ");
        if table.is_empty() {
            diff.page.paragraph("None.")
        } else {
            diff.page.table(table)
        }
        Ok(diff)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn welchs_test_is_scipys() {
        // ttest_ind([10, 11, 12], [12, 14, 16, 19], equal_var=False)
        assert!((super::welch(&[10.0, 11.0, 12.0], &[12.0, 14.0, 16.0, 19.0]).unwrap() - 0.0592138).abs() < 1e-6);
    }
}
