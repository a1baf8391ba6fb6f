//! From the PHP that a template engine writes back to the template.

use memchr::memmem;
use prof_vm::data::Data;
use prof_vm::{Description, Function, Memory};

use crate::redact::{self, Numbers};

#[derive(Clone)]
pub struct Template {
    /// As the application calls it, such as `shop/cart.blade.php`.
    name: Vec<u8>,
    /// `None` if it is no file, or the engine does not say which.
    pub path: Option<Vec<u8>>,
    /// Each is a line of PHP, and the template's line that begins there. They are in ascending order.
    lines: Vec<(u32, u32)>,
}

const HASH_LEN: usize = 32;

/// The path of a script, if it may be a compiled template. Most are ruled out by the length of their name alone.
pub fn compiled_template<M: Memory>(script: Function<M>) -> Option<Vec<u8>> {
    (!script.end_of_path::<HASH_LEN>()?.contains(&b'/')).then(|| script.file())?.filter(|it| is_compiled_template(it))
}

/// Whether a file has a hash in its name, as those of Blade, Twig and Smarty do.
fn is_compiled_template(path: &[u8]) -> bool {
    let name = &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..];
    name.len() > HASH_LEN && name.split(|byte| !byte.is_ascii_hexdigit()).any(|run| run.len() >= HASH_LEN)
}

impl Template {
    /// A template of which only the path or the name is known.
    pub(super) fn at(path: Vec<u8>) -> Self {
        if !path.starts_with(b"/") {
            return Self::new(&path, None);
        }
        let folders = [&b"/views/"[..], b"/templates/", b"/themes/", b"/plugins/"];
        let start = folders.iter().find_map(|folder| Some(memmem::rfind(&path, folder)? + folder.len()));
        let start = start.or_else(|| Some(memchr::memrchr(b'/', &path)? + 1)).unwrap_or(0);
        Self::new(&path[start..], Some(path.clone()))
    }

    fn new(name: &[u8], path: Option<Vec<u8>>) -> Self {
        let mut shape = Vec::new();
        // A file's path is stored anyway. Any other name may have been made from data, or be the template's own text.
        if path.is_some() && !is_compiled_template(name) {
            shape.extend(name);
        } else if name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"@/._-".contains(byte)) {
            redact::push_name_shape(&mut shape, name.strip_prefix(b"@").unwrap_or(name), Numbers::Keep);
        } else {
            shape.push(b'*');
        }
        Self { name: shape, path, lines: Vec::new() }
    }

    /// For a function of a class that Twig has compiled. Two of the class's methods return nothing but literals.
    pub fn of_twig<M: Memory>(function: Function<M>, description: &Description) -> Option<Self> {
        description.class.as_ref().filter(|class| class.starts_with(b"__TwigTemplate_"))?;
        let class = function.scope()?;
        // It returns `new Source($code, $name, $path)`.
        let source = class.method(b"getsourcecontext")?.code()?;
        let argument = |wanted| {
            let mut sent = source.oplines().filter_map(|opline| opline.sent_literal());
            sent.find(|(position, _)| *position == wanted)?.1.text()?.to_vec()
        };
        let template = Self::new(&argument(2)?, argument(3).filter(|path| !path.is_empty()));
        let map = class.method(b"getdebuginfo").and_then(|method| method.literals().find_map(Data::array));
        let pairs = map.into_iter().flat_map(|map| map.entries());
        let mut lines = Vec::from_iter(pairs.filter_map(|(from, to)| Some((from.int()? as u32, to.int()? as u32))));
        lines.sort_unstable();
        Some(Self { lines, ..template })
    }

    pub fn is_blade(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.ends_with(b".php"))
    }

    /// The name of the frame for the whole template.
    pub fn frame_name(&self) -> Vec<u8> {
        [b"[view] ", &self.name[..]].concat()
    }

    /// The name of the frame for one function of the compiled code, or with `None` for its top level.
    pub fn frame_name_of(&self, function: Option<&[u8]>) -> Vec<u8> {
        let part = match function {
            // Blade's top level is the template. That of other engines only declares functions.
            None if self.is_blade() => None,
            None => Some(b"load".to_vec()),
            Some(b"doDisplay") => None,
            Some(name) if name.starts_with(b"content_") => None,
            Some(name) if name.ends_with(b"}") => Some(b"closure".to_vec()),
            Some(name) if name.starts_with(b"block_") || name.starts_with(b"macro_") => {
                Some([&name[..5], b" ", &name[6..]].concat())
            }
            Some(b"callBlock") => Some(b"block".to_vec()),
            Some(name) if name.starts_with(b"smarty_template_function_") => Some(b"function".to_vec()),
            Some(_) => Some(b"load".to_vec()),
        };
        part.map_or_else(|| self.frame_name(), |part| [&self.frame_name()[..], b" (", &part, b")"].concat())
    }

    /// The template's line for one of the compiled code, or 0 if the engine keeps no map.
    pub fn line(&self, compiled: u32) -> u32 {
        let after = self.lines.partition_point(|&(from, _)| from <= compiled);
        self.lines.get(after.saturating_sub(1)).map_or(0, |&(_, line)| line)
    }
}
