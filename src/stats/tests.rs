//! The statistics, against the figures of SciPy and statsmodels.

use super::*;

fn welch(a: &[f64], b: &[f64]) -> Option<f64> {
    Spread::of(a)?.welch(Spread::of(b)?)
}

#[test]
fn welchs_test_is_scipys() {
    // ttest_ind([10, 11, 12], [12, 14, 16, 19], equal_var=False)
    assert!(
        (welch(&[10.0, 11.0, 12.0], &[12.0, 14.0, 16.0, 19.0]).unwrap() - 0.0592138).abs() < 1e-6
    );
}

#[test]
fn equals_share_the_frontier_and_one_that_is_worse_in_a_single_way_is_off_it() {
    assert_eq!(
        frontier(&[(1.0, 2.0), (1.0, 2.0), (1.0, 1.0), (3.0, 0.0)]),
        [true, true, false, true]
    );
}

fn close(got: f64, expected: f64) {
    assert!((got - expected).abs() < 1e-6, "{got} is not {expected}");
}

fn differences(better: usize, worse: usize, cases: usize) -> Vec<f64> {
    [
        vec![1.0; better],
        vec![-1.0; worse],
        vec![0.0; cases - better - worse],
    ]
    .concat()
}

#[test]
fn wilson_intervals_are_those_of_statsmodels() {
    // proportion_confint(k, n, method="wilson")
    for (k, n, low, high) in [
        (20, 20, 0.8388748, 1.0000000),
        (0, 11, 0.0000000, 0.2588330),
        (7, 30, 0.1179239, 0.4092833),
    ] {
        let got = wilson(f64::from(k) / n as f64, n);
        close(got.low, low);
        close(got.high, high);
    }
}

#[test]
fn mcnemar_is_that_of_statsmodels() {
    // mcnemar([[0, b], [c, 0]], exact=True)
    for (better, worse, p) in [
        (3, 1, 0.6250000),
        (6, 0, 0.0312500),
        (4, 15, 0.0192108),
        (0, 0, 1.0000000),
    ] {
        close(Paired::of(&differences(better, worse, 40)).unwrap().p, p);
    }
}

#[test]
fn several_trials_are_tested_as_scipy_tests_them_and_by_size_not_by_count() {
    // permutation_test((d,), np.sum, permutation_type="samples", n_resamples=np.inf)
    close(
        sign_flip_test(
            &[1, 1, 1, 1, 1, 1, 2, 3, -5, -4, 5, 0].map(|fifths| f64::from(fifths) / 5.0),
        ),
        0.5380859,
    );
    assert!(
        !Paired::of(&[vec![0.2; 20], vec![-1.0; 6]].concat())
            .unwrap()
            .is_gain()
    );
}

#[test]
fn newcombes_limit_is_that_of_statsmodels() {
    // confint_proportions_2indep(5, 22, 20, 22, method="newcomb")
    close(
        upper_difference(wilson(5.0 / 22.0, 22), wilson(20.0 / 22.0, 22), 1.0),
        -0.4026042,
    );
}

#[test]
fn the_paired_interval_is_bonett_and_prices() {
    // (4 - 2) / 22 ± z √((6/22 - (2/22)²) / 22)
    let got = Paired::of(&differences(3, 1, 20)).unwrap().gain;
    close(got.value, 0.1);
    close(got.high, 0.3058005);
}

#[test]
fn holms_correction_steps_down_and_never_falls() {
    // Sorted, they are multiplied by 4, 3, 2 and 1, and the last is raised to the one before it.
    let corrected = holm(&[0.01, 0.04, 0.03, 0.005]);
    for (got, expected) in corrected.into_iter().zip([0.03, 0.06, 0.06, 0.02]) {
        close(got, expected);
    }
}

#[test]
fn the_further_cases_give_the_exact_test_about_its_power() {
    use rand::Rng;

    for (better, worse, comparisons) in [(6, 3, 1), (4, 0, 1), (8, 2, 6)] {
        let seen = differences(better, worse, 30);
        let cases = 30 + further_cases(&seen, comparisons);

        let mut rng = crate::digest::rng(&cases);
        let mut is_clear = || {
            let drawn = Vec::from_iter((0..cases).map(|_| seen[rng.random_range(0..30)]));
            Paired::of(&drawn).unwrap().p * (comparisons as f64) < 0.05
        };
        let times = (0..1000).filter(|_| is_clear()).count();
        assert!(
            (740..900).contains(&times),
            "{times} in 1000 with {cases} cases"
        );
    }
}

#[test]
fn pass_at_k_is_scipys_hypergeometric_tail() {
    // hypergeom(10, 3, 4).sf(0)
    close(pass_at_k(10, 3, 4), 0.8333333);
    close(pass_at_k(5, 0, 5), 0.0);
    close(pass_at_k(5, 1, 5), 1.0);
}
