//! What a summary tells of the code that ran, so that a reader can see a new release without reading any stack.

use crate::{Batch, Kind, Summary};

/// Parts of the paths of code that applications generate as they run.
const GENERATED: [&str; 6] = ["cache", "compiled", "/storage/framework/", "/templates_c/", "/generated/", "/uploads/"];

impl Summary {
    /// Fills in `real_script` and `code_changed_ns` from a batch that holds a whole profile, with its files' stamps.
    pub fn note_release(&mut self, batch: &Batch) {
        let name_of = |path: &[u8]| path.rsplit(|&byte| byte == b'/').next().map(<[u8]>::to_vec);
        // The outermost frame comes first, and PHP names a script by its real path.
        let main = batch.functions.iter().find(|function| function.kind() == Kind::Script);
        if let Some(main) = main.filter(|main| main.name != self.script && name_of(&main.name) == name_of(&self.script))
        {
            self.real_script.clone_from(&main.name);
        }
        for file in &batch.files {
            let Some(stamp) = file.stamp.filter(|stamp| stamp.modified_ns > self.code_changed_ns) else { continue };
            let path = String::from_utf8_lossy(&file.path);
            if !GENERATED.iter().any(|part| path.contains(part)) {
                self.code_changed_ns = stamp.modified_ns;
            }
        }
    }
}
