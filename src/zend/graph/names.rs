//! The names of steps and types. All come from the program's code, and none from its data.

use std::cell::RefCell;
use std::rc::Rc;

use prof_heap::Name;
use prof_vm::{Function, memory};
use rustc_hash::FxHashMap;

use super::reader::{Reader, at};
use crate::sys;

/// A file and a line.
pub type Place = Option<(Vec<u8>, u32)>;

/// What a [`Name`] stands for. Classes and functions have the engine's own names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Label {
    Row(Row),
    /// A step that is written in full, such as `$bus` or `[autoloaders]`.
    Step(Vec<u8>),
    /// A class and what follows it in a step, such as `->rows` or `::$cache`.
    Member {
        class: Vec<u8>,
        member: Vec<u8>,
        place: Place,
    },
    /// A function, or without a name the top level of a script.
    Function {
        name: Option<Vec<u8>>,
        class: Option<Vec<u8>>,
        place: Place,
    },
    Type(&'static str),
    Class(Vec<u8>, Place),
}

/// The roots of what PHP holds for itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Row {
    Code,
    CallStack,
    Engine,
    Output,
    Backtrace,
}

const TYPES: [&str; 5] = ["string", "array", "reference", "resource", "internal data"];
pub(super) const STRING: Name = Name(Name::RESERVED);
pub(super) const ARRAY: Name = Name(Name::RESERVED + 1);
pub(super) const REFERENCE: Name = Name(Name::RESERVED + 2);
pub(super) const RESOURCE: Name = Name(Name::RESERVED + 3);
pub(super) const INTERNAL: Name = Name(Name::RESERVED + 4);

/// A built-in class whose objects hold values in a way of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Special {
    ArrayObject,
    Closure,
    Fiber,
    FixedArray,
    Generator,
    LinkedList,
    ObjectStorage,
    WeakMap,
    WeakReference,
}

const SPECIAL: [(&[u8], Special); 10] = [
    (b"ArrayIterator", Special::ArrayObject),
    (b"ArrayObject", Special::ArrayObject),
    (b"Closure", Special::Closure),
    (b"Fiber", Special::Fiber),
    (b"Generator", Special::Generator),
    (b"SplDoublyLinkedList", Special::LinkedList),
    (b"SplFixedArray", Special::FixedArray),
    (b"SplObjectStorage", Special::ObjectStorage),
    (b"WeakMap", Special::WeakMap),
    (b"WeakReference", Special::WeakReference),
];

pub(super) struct ClassNames {
    pub name: Name,
    /// The steps to its declared properties, in the order of their slots.
    pub properties: Vec<Name>,
    /// The one step to all other properties, whose names may be data.
    pub dynamic: Name,
    /// The step to what a built-in class keeps beside its properties.
    pub internal: Name,
    pub special: Option<Special>,
    pub is_builtin: bool,
}

pub(super) struct FunctionNames {
    pub name: Name,
    /// `None` for a built-in function.
    pub variables: Option<Vec<Name>>,
    pub parameters: usize,
    pub temporaries: usize,
}

/// More properties or variables than this are taken for the mark of a structure that is not what it should be.
const MAX_MEMBERS: u32 = 1 << 20;

pub(super) struct Names {
    pub this: Name,
    /// The step to what a function holds in no variable, such as the array that a `foreach` goes through.
    pub temporary: Name,
    pub argument: Name,
    pub call_stack: Name,
    labels: RefCell<FxHashMap<Label, Name>>,
    classes: RefCell<FxHashMap<usize, Rc<ClassNames>>>,
    /// By name, class and oplines, as each closure has a copy of its function.
    functions: RefCell<FxHashMap<[usize; 3], Rc<FunctionNames>>>,
    /// By the address of their `zend_string`.
    variables: RefCell<FxHashMap<usize, Name>>,
    /// The functions that have been named.
    pub met_functions: RefCell<Vec<usize>>,
}

impl Names {
    pub fn new() -> Self {
        let mut names = Self {
            this: Name::NONE,
            temporary: Name::NONE,
            argument: Name::NONE,
            call_stack: Name::NONE,
            labels: RefCell::default(),
            classes: RefCell::default(),
            functions: RefCell::default(),
            variables: RefCell::default(),
            met_functions: RefCell::default(),
        };
        TYPES.into_iter().for_each(|name| _ = names.of(Label::Type(name)));
        [names.this, names.temporary, names.argument] = ["$this", "[temporary]", "[argument]"].map(|it| names.step(it));
        names.call_stack = names.of(Label::Row(Row::CallStack));
        names
    }

    pub fn into_labels(self) -> FxHashMap<Name, Label> {
        self.labels.into_inner().into_iter().map(|(label, name)| (name, label)).collect()
    }

    pub fn of(&self, label: Label) -> Name {
        let mut labels = self.labels.borrow_mut();
        let next = Name(Name::RESERVED + labels.len() as u32);
        *labels.entry(label).or_insert(next)
    }

    pub fn step(&self, text: &str) -> Name {
        self.of(Label::Step(text.into()))
    }

    pub fn member(&self, reader: Reader, class: usize, declarer: usize, sign: &str, member: &[u8]) -> Name {
        let (class, member) = (class_name(reader, class), [sign.as_bytes(), member].concat());
        self.of(Label::Member { class, member, place: class_place(reader, declarer) })
    }

    /// The step to a variable of a symbol table. A name that the program has made up while it ran is not told.
    pub fn symbol(&self, reader: Reader, name: usize) -> Name {
        if is_from_code(reader, name) { self.variable(reader, name) } else { self.step("${*}") }
    }

    /// The step to a variable that the code declares.
    pub fn variable(&self, reader: Reader, name: usize) -> Name {
        if let Some(&known) = self.variables.borrow().get(&name) {
            return known;
        }
        let Some(text) = memory::string(reader, name) else { return self.step("${*}") };
        let step = self.of(Label::Step([b"$", &*text].concat()));
        self.variables.borrow_mut().insert(name, step);
        step
    }

    #[inline]
    pub fn class(&self, reader: Reader, class: usize) -> Rc<ClassNames> {
        Rc::clone(self.classes.borrow_mut().entry(class).or_insert_with(|| Rc::new(self.read_class(reader, class))))
    }

    #[cold]
    fn read_class(&self, reader: Reader, class: usize) -> ClassNames {
        let dynamic = self.member(reader, class, class, "->", b"{*}");
        let infos = reader.word(at!(class, zend_class_entry.properties_info_table));
        let count = reader.int(at!(class, zend_class_entry.default_properties_count));
        let properties = (0..if count < MAX_MEMBERS { count as usize } else { 0 }).map(|slot| {
            let info = if infos == 0 { 0 } else { reader.word(infos.wrapping_add(slot * size_of::<usize>())) };
            let declarer = reader.word(at!(info, zend_property_info.ce));
            property_name(reader, info).map_or(dynamic, |name| self.member(reader, class, declarer, "->", &name))
        });
        let parent = |&class: &usize| Some(reader.word(at!(class, zend_class_entry.name).wrapping_add(8)));
        let ancestors = std::iter::successors(Some(class), parent).take(256).take_while(|&class| class != 0);
        let special = ancestors.filter(|&class| !is_user_class(reader, class)).find_map(|class| {
            let name = class_name(reader, class);
            SPECIAL.iter().find(|special| special.0 == name).map(|special| special.1)
        });
        ClassNames {
            name: self.of(Label::Class(class_name(reader, class), class_place(reader, class))),
            properties: properties.collect(),
            dynamic,
            internal: self.member(reader, class, class, "->", b"{internal}"),
            special,
            is_builtin: !is_user_class(reader, class),
        }
    }

    pub fn function(&self, reader: Reader, function: usize) -> Rc<FunctionNames> {
        let is_builtin = reader.byte(function) == sys::ZEND_INTERNAL_FUNCTION;
        let key = [
            reader.word(at!(function, zend_op_array.function_name)),
            reader.word(at!(function, zend_op_array.scope)),
            if is_builtin { 0 } else { reader.word(at!(function, zend_op_array.opcodes)) },
        ];
        let read = || Rc::new(self.read_function(reader, function, is_builtin));
        Rc::clone(self.functions.borrow_mut().entry(key).or_insert_with(read))
    }

    fn read_function(&self, reader: Reader, function: usize, is_builtin: bool) -> FunctionNames {
        self.met_functions.borrow_mut().push(function);
        let name = match Function::at(reader, function).describe() {
            Some(it) => {
                self.of(Label::Function { name: it.name, class: it.class, place: it.file.map(|file| (file, it.line)) })
            }
            // A call through `__call` is named by a string of the program's.
            None => self.step("{function}"),
        };
        let count = |field| Some(reader.int(field)).filter(|&count| count < MAX_MEMBERS).unwrap_or(0) as usize;
        if is_builtin {
            return FunctionNames { name, variables: None, parameters: 0, temporaries: 0 };
        }
        let table = reader.word(at!(function, zend_op_array.vars));
        let variables = (0..count(at!(function, zend_op_array.last_var)))
            .map(|index| self.variable(reader, reader.word(table.wrapping_add(index * size_of::<usize>()))));
        FunctionNames {
            name,
            variables: Some(variables.collect()),
            parameters: count(at!(function, zend_op_array.num_args)),
            temporaries: count(at!(function, zend_op_array.T)),
        }
    }
}

/// Whether a `zend_string` is one that the compiler has made, and could be a name in the code.
pub(super) fn is_from_code(reader: Reader, string: usize) -> bool {
    let is_name = |text: Vec<u8>| {
        text.first().is_some_and(|first| !first.is_ascii_digit())
            && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"_\\".contains(&byte) || byte >= 0x80)
    };
    memory::is_interned(reader, string) == Some(true) && memory::string(reader, string).is_some_and(is_name)
}

/// A private or protected property's name begins with its scope, between NULs.
pub(super) fn property_name(reader: Reader, info: usize) -> Option<Vec<u8>> {
    reader.string(at!(info, zend_property_info.name))?.rsplit(|&byte| byte == 0).next().map(<[u8]>::to_vec)
}

pub(super) fn is_user_class(reader: Reader, class: usize) -> bool {
    reader.byte(class) == sys::ZEND_USER_CLASS
}

fn class_name(reader: Reader, class: usize) -> Vec<u8> {
    reader.string(at!(class, zend_class_entry.name)).unwrap_or_else(|| b"object".into())
}

fn class_place(reader: Reader, class: usize) -> Place {
    let file =
        is_user_class(reader, class).then(|| reader.string(at!(class, zend_class_entry.info.user.filename)))??;
    Some((file, reader.int(at!(class, zend_class_entry.info.user.line_start))))
}
