//! Means with their uncertainty, and Welch's test between two of them.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Past this, Student's distribution is the normal one for our purposes.
const MANY: f64 = 1000.0;

/// The sums of what a ratio divides by, over independent units. A unit is one request or a lot of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weights {
    pub sum: f64,
    squares: f64,
}

impl Weights {
    pub fn add(&mut self, weight: f64) {
        self.sum += weight;
        self.squares += weight * weight;
    }

    /// How many units of equal weight would tell as much.
    pub fn units(self) -> f64 {
        if self.squares > 0.0 { self.sum * self.sum / self.squares } else { 0.0 }
    }
}

/// The sums of one quantity over the same units. Those in which it is 0 need not be added.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ratio {
    sum: f64,
    squares: f64,
    products: f64,
}

impl Ratio {
    pub fn add(&mut self, amount: f64, weight: f64) {
        self.sum += amount;
        self.squares += amount * amount;
        self.products += amount * weight;
    }

    /// The ratio estimator of survey sampling. With weights of 1, it is the plain mean and its standard error.
    pub fn estimate(self, weights: Weights) -> Estimate {
        let mean = if weights.sum > 0.0 { self.sum / weights.sum } else { 0.0 };
        let freedom = weights.units() - 1.0;
        if freedom < 0.5 {
            return Estimate { mean, variance: 0.0, freedom: 1.0 };
        }
        let residuals = (self.squares - 2.0 * mean * self.products + mean * mean * weights.squares).max(0.0);
        Estimate { mean, variance: residuals / (weights.sum * weights.sum) * (freedom + 1.0) / freedom, freedom }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    /// Of the mean.
    pub variance: f64,
    /// The degrees of freedom behind the variance.
    pub freedom: f64,
}

impl Estimate {
    /// Raises the variance to one that follows from how the quantity was sampled, and so needs no degrees of freedom.
    pub fn with_known_variance(self, variance: f64) -> Self {
        if variance >= self.variance { Self { variance, freedom: MANY, ..self } } else { self }
    }
}

/// The second of two estimates less the first.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub amount: f64,
    pub error: f64,
    freedom: f64,
}

impl Difference {
    pub fn between([before, after]: [Estimate; 2]) -> Self {
        let variance = before.variance + after.variance;
        let spread = |it: Estimate| (it.variance / variance).powi(2) / it.freedom;
        // Welch and Satterthwaite's degrees of freedom.
        let freedom = if variance > 0.0 { (spread(before) + spread(after)).recip() } else { MANY };
        Self { amount: after.mean - before.mean, error: variance.sqrt(), freedom: freedom.min(MANY) }
    }

    /// Whether it is greater in size than `allowance` by more than chance would give with probability `risk`.
    pub fn exceeds(self, allowance: f64, risk: f64) -> bool {
        let excess = self.amount.abs() - allowance;
        // Most differences are within one standard error, which saves a look at the distribution.
        excess > self.error
            && StudentsT::new(0.0, 1.0, self.freedom).is_ok_and(|t| 2.0 * t.sf((excess / self.error).min(1e9)) < risk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f64]) -> Estimate {
        let (mut ratio, mut weights) = (Ratio::default(), Weights::default());
        for &value in values {
            ratio.add(value, 1.0);
            weights.add(1.0);
        }
        ratio.estimate(weights)
    }

    #[test]
    fn equal_weights_give_students_test() {
        // Both variances are 2.5, so t is 3 with 8 degrees of freedom, for which the tables give p = 0.0171.
        let difference = Difference::between([of(&[1.0, 2.0, 3.0, 4.0, 5.0]), of(&[4.0, 5.0, 6.0, 7.0, 8.0])]);
        assert!((difference.error - 1.0).abs() < 1e-9 && (difference.freedom - 8.0).abs() < 1e-9);
        assert!(difference.exceeds(0.0, 0.0172) && !difference.exceeds(0.0, 0.0170));
    }
}
