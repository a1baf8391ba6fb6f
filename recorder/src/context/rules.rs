//! What a rule is. `builtin.rules` has ours.

use std::sync::Arc;

/// The user's rules, and then ours.
pub struct Rules {
    pub(super) frames: Vec<Arc<FrameRule>>,
    pub(super) endpoints: Vec<EndpointRule>,
}

pub(super) struct FrameRule {
    /// The class that declares the function, if it is a method. A leading `*` stands for any text.
    pub class: Option<String>,
    /// `*` for every method.
    pub function: String,
    pub role: Role,
    pub text: Expression,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    /// A frame such as `[hook] init`, with this word in the brackets.
    Tag(String),
    /// The text is the path of a template in plain PHP, which the function includes.
    View,
    /// The text is the path or name of a template, and the function includes the PHP that was made of it.
    Compiled,
    /// A static method is named by the class on which it was called, and by the text if there is one.
    Static,
    /// Each call is one job of a queue's worker.
    Worker,
}

pub(super) struct EndpointRule {
    pub subject: Subject,
    pub text: Expression,
    /// An array of the route's parameters, whose names replace their values in the text.
    pub parameters: Option<Path>,
}

/// What `this` is in an endpoint's rule. Classes are in lower case.
pub(super) enum Subject {
    Global(String),
    Static { class: String, property: String },
    Instances(String),
}

/// Text that is put together from values. It can be read only if all of them can, and all conditions hold.
#[derive(Default)]
pub(super) struct Expression {
    pub parts: Vec<Part>,
    pub conditions: Vec<Condition>,
}

pub(super) enum Part {
    Literal(String),
    Value(Path, Filter),
}

pub(super) struct Condition {
    pub path: Path,
    /// `None` asks for any value that is true.
    pub equals: Option<String>,
}

/// A way to a value, such as `arg0.source.name`.
pub(super) struct Path {
    pub root: Root,
    /// Each is a property or a key.
    pub members: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Root {
    This,
    Argument(u32),
    /// A local variable in a function's rule, and a global one in an endpoint's.
    Variable(String),
}

/// Which type a value must have, and what is kept of it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filter {
    /// A string, masked.
    Text,
    /// An object's class.
    Class,
    /// An integer.
    Int,
    /// A string that is the name of a class or a method, as it is.
    Name,
    /// A string from after its last slash, masked.
    File,
    /// A string up to its first slash, masked.
    First,
    /// A route's pattern, without the expressions for its parameters.
    Route,
}

impl Rules {
    /// Whether a file is named after a class that has a rule for workers or jobs.
    pub fn is_about_jobs(&self, path: &[u8]) -> bool {
        let name = path.rsplit(|&byte| byte == b'/').next().and_then(|name| name.strip_suffix(b".php"));
        let rules = self.frames.iter().filter(|rule| rule.role == Role::Worker || rule.role.is_job());
        let mut classes = rules.filter_map(|rule| rule.class.as_ref()?.rsplit('\\').next());
        name.is_some_and(|name| classes.any(|class| class.as_bytes().eq_ignore_ascii_case(name)))
    }
}

impl Role {
    pub fn is_job(&self) -> bool {
        matches!(self, Self::Tag(tag) if tag == "job")
    }
}

impl FrameRule {
    pub fn is_for(&self, class: Option<&[u8]>, function: &[u8]) -> bool {
        let is_class = |(wanted, class): (&String, &[u8])| match wanted.strip_prefix('*') {
            Some(end) => class[class.len().saturating_sub(end.len())..].eq_ignore_ascii_case(end.as_bytes()),
            None => class.eq_ignore_ascii_case(wanted.as_bytes()),
        };
        (function.eq_ignore_ascii_case(self.function.as_bytes()) || self.function == "*")
            && self.class.as_ref().zip(class).map_or(self.class.is_none() && class.is_none(), is_class)
    }
}

impl Expression {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let values =
            self.parts.iter().filter_map(|part| if let Part::Value(path, _) = part { Some(path) } else { None });
        values.chain(self.conditions.iter().map(|condition| &condition.path))
    }
}
