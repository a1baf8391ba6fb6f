//! PHP's use of memory over time, and its peak.

use prof_profile::MemoryPoint;
use prof_recorder::Recorder;
use prof_zend::RequestView;

#[derive(Default)]
pub struct MemoryWatch {
    /// The last point on the timeline.
    bytes: u64,
    /// The highest peak that PHP's own thread has read. What the ticker reads while PHP moves a block is too high.
    sure_peak: u64,
}

impl MemoryWatch {
    /// For the ticker.
    pub fn look(&mut self, request: &RequestView, time_ns: u64, recorder: &mut Recorder) {
        let (bytes, peak) = request.memory();
        let is_kept_up = request.can_interrupt && self.sure_peak > 0;
        recorder.summary.peak_memory = if is_kept_up { self.sure_peak } else { peak.max(self.sure_peak) };
        let bytes = bytes.min(recorder.summary.peak_memory);
        if bytes.abs_diff(self.bytes) > self.bytes / 128 {
            self.bytes = bytes;
            self.add_point(time_ns, recorder);
        }
    }

    /// For PHP's thread. Gives the bytes that are in use.
    pub fn read_own(&mut self) -> Option<u64> {
        let (bytes, peak) = RequestView::with_own(RequestView::memory)?;
        self.sure_peak = self.sure_peak.max(peak);
        Some(bytes)
    }

    /// For PHP's thread, before a batch that may be the last: replaces what the ticker has read by what is sure.
    pub fn confirm(&mut self, recorder: &mut Recorder) {
        let Some(bytes) = self.read_own() else { return };
        (self.bytes, recorder.summary.peak_memory) = (bytes, self.sure_peak);
        recorder.profile.timeline.memory.iter_mut().for_each(|point| point.bytes = point.bytes.min(self.sure_peak));
    }

    pub fn add_point(&self, time_ns: u64, recorder: &mut Recorder) {
        recorder.profile.timeline.memory.push(MemoryPoint { time_ns, bytes: self.bytes });
    }
}
