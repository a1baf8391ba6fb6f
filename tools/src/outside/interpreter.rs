//! Finds the PHP in a process, and checks that it is laid out as our table for its version says.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use procfs_core::FromBufRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use prof_recorder::SymbolTable;
use prof_recorder::context::Rules;
use prof_vm::{Engine, Function, Layout, field, memory, offset, opcode};
use rustc_hash::FxHashMap;

use super::memory::{Look, Mapped, Shared, View};
use super::remote::{Remote, word_at};
use super::symbols::Symbols;
use super::tables::{Fields, TABLES, Table};
use crate::process::Process;
use crate::text;

/// No structure of globals is larger.
pub const MAX_GLOBALS: usize = 4096;
const USE_THE_EXTENSION: &str = "Install the extension, and set prof.allow_attach=1.";

/// Why a process cannot be read.
pub enum Refusal {
    Gone,
    NotPhp,
    Denied(io::Error),
    ThreadSafe,
    /// With PHP's version.
    Unknown(String),
    /// With what is not where the table says. A PHP that is still starting also gives this.
    Mismatch(&'static str),
}

impl Refusal {
    /// The cause and the remedy.
    pub fn explain(&self, process: &Process) -> String {
        let pid = process.pid;
        match self {
            Self::Gone => format!("there is no process {pid}. `pgrep -a php` lists those of PHP."),
            Self::NotPhp => format!(
                "process {pid} ({}) is not PHP, or is a build that exports no symbols. `pgrep -a php` lists the \
                 processes of PHP.",
                text::safe(process.name())
            ),
            Self::Denied(cause) => format!(
                "cannot read process {pid}: {cause}. Run prof with sudo. Inside a container it also needs \
                 --cap-add SYS_PTRACE; or run it on the host."
            ),
            Self::ThreadSafe => format!(
                "process {pid} is a thread-safe (ZTS) build of PHP, which cannot be read from outside. \
                 {USE_THE_EXTENSION}"
            ),
            Self::Unknown(version) => format!(
                "process {pid} is PHP {version}, and this prof knows {} to {}. Use a prof that knows that version.",
                TABLES.first().map_or("none", |table| table.series),
                TABLES.last().map_or("none", |table| table.series),
            ),
            Self::Mismatch(what) => format!(
                "process {pid} is a build of PHP with an unknown layout: {what} is not where its version has it. \
                 {USE_THE_EXTENSION}"
            ),
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Self {
        let is_gone = cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error() == Some(nix::libc::ESRCH);
        if is_gone { Self::Gone } else { Self::Denied(cause) }
    }
}

/// The addresses of PHP's structures of globals.
pub struct Globals {
    pub executor: usize,
    pub compiler: usize,
    pub core: usize,
    pub sapi: usize,
}

/// One running PHP. The processes that it forks share it.
pub struct Interpreter {
    pub version: String,
    pub sapi: String,
    /// The table's, corrected for fields that a release or a platform has shifted.
    pub fields: Fields,
    pub globals: Globals,
    /// The address of its table of constants. A process in which that has changed runs another program.
    pub mark: usize,
    pub has_jit: bool,
    pub mapped: Mapped,
    pub symbols: Arc<SymbolTable>,
    /// The route that was last found for each path with its ids folded.
    pub routes: RefCell<FxHashMap<String, String>>,
}

impl Interpreter {
    pub fn of(process: &Process) -> Result<Self, Refusal> {
        let remote = Remote(process.pid);
        let maps = fs::read(process.file("maps"))?;
        let maps = MemoryMaps::from_buf_read(String::from_utf8_lossy(&maps).as_bytes()).map_err(|_| Refusal::NotPhp)?;
        let files = exporters(process, &maps.0)?;
        let symbol = |name| files.iter().find_map(|file| file.find(name));
        if symbol("executor_globals_offset").is_some() {
            return Err(Refusal::ThreadSafe);
        }
        let required = |name| symbol(name).ok_or(Refusal::NotPhp);
        let (executor, sapi) = (required("executor_globals")?, required("sapi_globals")?);
        let (version, table) = version(remote, required("module_registry")?.start)?;

        let pointer = |name| symbol(name).and_then(|variable| remote.word(variable.start)).unwrap_or(0);
        let is_shared = |map: &&MemoryMap| map.perms.contains(MMPermissions::SHARED);
        let shared = maps.iter().filter(is_shared).map(|map| map.address.0 as usize..map.address.1 as usize);
        let engine = Engine {
            generator_class: pointer("zend_ce_generator"),
            frameless_functions: pointer("zend_flf_functions"),
            innermost_at: executor.start.wrapping_add(table.fields.current_frame),
            ..Engine::default()
        };
        let php = Self {
            version,
            sapi: text::safe(remote.text(pointer("sapi_module"), 32).unwrap_or_default()),
            fields: corrected(table, remote, executor.clone(), sapi.clone())?,
            globals: Globals {
                executor: executor.start,
                compiler: required("compiler_globals")?.start,
                core: required("core_globals")?.start,
                sapi: sapi.start,
            },
            mark: remote.word(executor.start.wrapping_add(table.fields.constants)).unwrap_or(0),
            has_jit: maps.iter().filter(is_shared).any(|map| map.perms.contains(MMPermissions::EXECUTE)),
            mapped: Mapped { layout: &table.layout, engine, shared: RefCell::new(Shared::new(shared.collect())) },
            symbols: new_symbols(),
            routes: RefCell::default(),
        };
        php.check(Look::new(remote, &php.mapped).view())?;
        Ok(php)
    }

    /// Reads some of what every PHP has, in the ways in which stacks will be read.
    fn check(&self, memory: View) -> Result<(), Refusal> {
        let first_bucket = |table: usize| memory::word::<usize>(memory, table.wrapping_add(self.fields.elements));
        let key = |bucket: usize| {
            memory::string(memory, memory::word(memory, bucket.wrapping_add(offset!(memory, Bucket.key)))?)
        };
        let has_constants = || first_bucket(self.mark).and_then(key).filter(|_| self.mark != 0);
        let has_classes = || {
            let name = field!(memory, self.mapped.engine.generator_class, zend_class_entry.name)?;
            memory::string(memory, name).filter(|name| name == b"Generator")
        };
        let has_functions = || {
            let first = first_bucket(memory::word(memory, self.globals.compiler.wrapping_add(self.fields.functions))?)?;
            // `disable_functions` leaves holes.
            let mut buckets = (0..64).map(|index| first.wrapping_add(index * offset!(memory, Bucket.size_of)));
            let bucket = buckets.find(|&bucket| memory::type_of(memory, bucket) != Some(0))?;
            let function = Function::at(memory, memory::word(memory, bucket)?);
            function.lasting_identity().and(function.describe()?.name).filter(|name| Some(name) == key(bucket).as_ref())
        };
        has_constants().ok_or(Refusal::Mismatch("the table of constants"))?;
        has_classes().ok_or(Refusal::Mismatch("the name of a class"))?;
        has_functions().ok_or(Refusal::Mismatch("the name of a function")).map(drop)
    }

    /// Whether a process runs one script and exits.
    pub fn is_command_line(&self) -> bool {
        matches!(&*self.sapi, "cli" | "phpdbg")
    }
}

/// With the rules of the file that `PROF_CONTEXT` names, besides the built-in ones.
pub fn new_symbols() -> Arc<SymbolTable> {
    static OWN_RULES: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let Some(path) = std::env::var_os("PROF_CONTEXT").filter(|path| !path.is_empty()) else { return Vec::new() };
        let name = text::path(path.as_ref());
        let rules = fs::read(&path).inspect_err(|cause| warning!("cannot read the context rules in {name}: {cause}"));
        let rules = rules.unwrap_or_default();
        Rules::new(&rules).1.iter().for_each(|(line, fault)| warning!("{name}:{line}: {}", text::safe(fault)));
        rules
    });
    Arc::new(SymbolTable::new(Rules::new(&OWN_RULES).0))
}

/// The program itself, and the libraries that may be PHP, such as Apache's module.
fn exporters(process: &Process, maps: &[MemoryMap]) -> Result<Vec<Symbols>, Refusal> {
    let (remote, program) = (Remote(process.pid), fs::read_link(process.file("exe")).unwrap_or_default());
    let may_be_php = |map: &&MemoryMap| match &map.pathname {
        MMapPath::Path(path) if map.offset == 0 => {
            *path == program || path.file_name().is_some_and(|name| name.to_string_lossy().contains("php"))
        }
        _ => false,
    };
    let mut files = Vec::new();
    for base in maps.iter().filter(may_be_php).take(8).map(|map| map.address.0 as usize) {
        match remote.bytes(base, 1) {
            Ok(_) | Err(nix::Error::EFAULT) => files.extend(Symbols::at(remote, base)),
            Err(cause) => return Err(io::Error::from(cause).into()),
        }
    }
    Ok(files)
}

/// The first module is PHP's core, whose entry is laid out alike in every version.
fn version(remote: Remote, modules: usize) -> Result<(String, &'static Table), Refusal> {
    let read = |fields: &Fields| {
        let core = remote.word(remote.word(modules.wrapping_add(fields.elements))?)?;
        let version = remote.text(remote.word(core.wrapping_add(fields.module_version))?, 40)?;
        Some((text::safe(version), remote.word(core.wrapping_add(fields.module_api))? as u32 as usize))
    };
    let (version, api) =
        TABLES.last().and_then(|table| read(&table.fields)).ok_or(Refusal::Mismatch("the list of modules"))?;
    match TABLES.iter().find(|table| table.fields.api == api) {
        Some(table) => Ok((version, table)),
        None => Err(Refusal::Unknown(version)),
    }
}

/// Patch releases add fields in the middle of the globals, and `struct stat` has another size on each processor. The
/// fields behind such places are found from a neighbour whose content is known.
fn corrected(table: &Table, remote: Remote, executor: Range<usize>, sapi: Range<usize>) -> Result<Fields, Refusal> {
    let (Layout { structures, constants, .. }, mut fields) = (&table.layout, table.fields.clone());
    let shift = |globals: Range<usize>, expected: usize, fits: &dyn Fn(&[u8]) -> bool| {
        let bytes = remote.bytes(globals.start, globals.len().min(MAX_GLOBALS - 16)).ok()?;
        let near = (expected.saturating_sub(128)..bytes.len().min(expected + 256)).step_by(size_of::<usize>());
        let found = near.filter(|&at| fits(&bytes[at..])).min_by_key(|at| at.abs_diff(expected))?;
        Some(found.wrapping_sub(expected))
    };

    let op = &structures.zend_op;
    let handle_exceptions =
        |bytes: &[u8]| (0..3).all(|nth| bytes.get(nth * op.size_of + op.opcode) == Some(&opcode::HANDLE_EXCEPTION));
    let by =
        shift(executor, fields.exception_op, &handle_exceptions).ok_or(Refusal::Mismatch("the executor's state"))?;
    for field in [&mut fields.active, &mut fields.flags, &mut fields.objects, &mut fields.object_count] {
        *field = field.wrapping_add(by);
    }

    // A table that has one reference, and elements.
    let is_table = |bytes: &[u8]| {
        let header = word_at(bytes, 0);
        let kind = (header >> 32) & constants.GC_TYPE_MASK as usize;
        header as u32 == 1 && kind == constants.IS_ARRAY as usize && word_at(bytes, table.fields.elements) != 0
    };
    let by = shift(sapi, fields.content_types, &is_table).ok_or(Refusal::Mismatch("the request's time"))?;
    fields.request_time = fields.request_time.wrapping_add(by);
    Ok(fields)
}
