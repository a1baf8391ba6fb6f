//! Takes the tracer's own cost out of a trace's times.
//!
//! Half of a call's cost falls in the callee and half in its caller. Where times were sampled, a stack may have less
//! time than it owes; the rest is then taken from the stacks around it, nearest first. So the total of every subtree
//! that can pay is corrected in full, and no time goes below zero.

/// `parents[n]` is the parent of node `n`, which comes before it. Returns the nanoseconds removed.
pub(crate) fn subtract(times: &mut [u64], calls: &[u64], parents: &[Option<u32>], call_cost_ps: u64) -> u64 {
    let nodes = times.len();
    let half_cost = call_cost_ps as f64 / 2000.0;
    // One more slot stands for the root above the outermost frames.
    let parent_of = |node: usize| parents[node].map_or(nodes, |parent| parent as usize);
    let mut debt = vec![0.0; nodes + 1];
    let mut left_below = vec![0.0; nodes + 1];
    // The share of its time that everything below a node keeps.
    let mut keep_below = vec![1.0; nodes + 1];
    let mut own = vec![0.0; nodes];

    for node in (0..nodes).rev() {
        let half = calls.get(node).map_or(0.0, |&calls| calls as f64 * half_cost);
        let owed = debt[node] + half;
        let from_own = owed.min(times[node] as f64);
        let from_below = (owed - from_own).min(left_below[node]);
        own[node] = times[node] as f64 - from_own;
        if from_below > 0.0 {
            keep_below[node] = 1.0 - from_below / left_below[node];
        }
        debt[parent_of(node)] += owed - from_own - from_below + half;
        left_below[parent_of(node)] += own[node] + left_below[node] - from_below;
    }

    let mut removed = 0u64;
    for node in 0..nodes {
        let keep = keep_below[parent_of(node)];
        keep_below[node] *= keep;
        let corrected = ((own[node] * keep).round() as u64).min(times[node]);
        removed = removed.saturating_add(times[node] - corrected);
        times[node] = corrected;
    }
    removed
}

#[cfg(test)]
mod tests {
    use super::subtract;

    #[test]
    fn caller_and_callee_each_pay_half() {
        let mut times = [10_000, 10_000];
        assert_eq!(subtract(&mut times, &[0, 1000], &[None, Some(0)], 10_000), 10_000);
        assert_eq!(times, [5_000, 5_000]);
    }

    #[test]
    fn a_callee_without_time_is_paid_for_by_its_own_subtree_only() {
        // main calls a and b; a's two callees were called alike, but every tick fell in the second.
        let parents = [None, Some(0), Some(1), Some(1), Some(0)];
        let mut times = [100, 0, 0, 50_000, 7_000];
        assert_eq!(subtract(&mut times, &[0, 0, 1000, 1000, 0], &parents, 10_000), 20_000);
        assert_eq!(times, [100, 0, 0, 30_000, 7_000]);
    }
}
