//! Files, functions, frames, and the tree of stacks that they form.

use std::ops::Index;

use crate::table::Table;

/// What sort of thing a [`Function`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum Kind {
    /// A function, method or closure written in PHP.
    User = 0,
    /// A function or method of PHP or one of its extensions.
    Builtin = 1,
    /// The top level of a file or of `eval`'d code, named by its path. Also the file below `[compile]`.
    Script = 2,
    /// `[compile]`, `[gc]`, `[startup]`, `[shutdown]`, `[fiber]`, or `[truncated]` where frames were left out.
    Engine = 3,
    /// A span that the script named.
    Span = 4,
    /// The shape of an SQL statement, below the built-in function that ran it.
    Query = 5,
    /// The scheme and host of a URL, below the built-in function that fetched it.
    Http = 6,
    /// What a framework is running, below the function that runs it: `[hook] init`, `[job] App\Send`, `[regex] /a+/`.
    Context = 10,
    /// A template or a part of one, such as `[view] cart.twig`. Its file is the template, and its lines are too or 0.
    View = 11,
    /// A command of Redis, memcached or MongoDB, with the shape of its key.
    Command = 12,
    /// Below a host, the method and the masked path of a request.
    Request = 13,
    /// Anything else that a built-in function waits for: a connection, a commit, a socket, a program or the session.
    Wait = 14,
    /// In a snapshot of the heap, a step on the way to a value: `$bus`, `Bus->listeners`, `[*]`.
    Holder = 20,
    /// The class or type of the values at the end of such a path.
    Type = 21,
    /// Below a type, the function that allocated those values. Its frame has the line.
    Origin = 22,
}

impl Kind {
    /// Whether it names something outside PHP that a built-in function waits for.
    pub fn is_external(self) -> bool {
        matches!(self, Self::Query | Self::Http | Self::Command | Self::Request | Self::Wait)
    }
}

/// What tells whether a file is still the one that ran.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Stamp {
    #[prost(uint64, tag = "1")]
    pub size: u64,
    /// Nanoseconds since 1970.
    #[prost(uint64, tag = "2")]
    pub modified_ns: u64,
    /// The CRC-32 of the code. Where it is known, it decides and the time does not.
    #[prost(fixed32, optional, tag = "3")]
    pub checksum: Option<u32>,
}

impl Stamp {
    pub fn of(metadata: &std::fs::Metadata) -> Option<Self> {
        let modified = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        Some(Self { size: metadata.len(), modified_ns: modified.as_nanos() as u64, checksum: None })
    }

    /// This stamp with the size and checksum of some code.
    pub fn of_content(self, code: &[u8]) -> Self {
        Self { size: code.len() as u64, checksum: Some(crc32fast::hash(code)), ..self }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct SourceFile {
    /// Need not be UTF-8, nor a real path: PHP names `eval`'d code and stream URLs here too.
    #[prost(bytes, tag = "1")]
    pub path: Vec<u8>,
    /// Absent when there is no such file, or when it changed while the program ran.
    #[prost(message, optional, tag = "2")]
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub kind: Kind,
    /// Need not be UTF-8 or printable. Two functions in different files may share a name.
    pub name: Vec<u8>,
    pub file: Option<FileId>,
    /// The line of the declaration, or 0.
    pub line: u32,
}

impl Function {
    /// A function that has no source file.
    pub fn named(kind: Kind, name: impl Into<Vec<u8>>) -> Self {
        Self { kind, name: name.into(), file: None, line: 0 }
    }
}

/// One opline of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    /// Its position in the function, as in PHP's own dump.
    pub index: u32,
    pub opcode: OpcodeId,
}

/// A place in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    /// The line that was running, or 0 where the mode does not know it.
    pub line: u32,
    /// 0 if `line` is exact. Otherwise PHP saved no position that tells the lines from `line` to this one apart.
    pub last_line: u32,
    /// Set in `opcode` mode, on the innermost PHP frame. Every opline of a function that ran has a frame, even
    /// those that no stack refers to.
    pub op: Option<Op>,
}

impl Frame {
    /// A frame on exactly one line, or on none if `line` is 0.
    pub fn at(function: FunctionId, line: u32) -> Self {
        Self { function, line, last_line: 0, op: None }
    }
}

/// A stack: its innermost frame, and the stack of that frame's caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// `None` for an outermost frame. A parent's id is always smaller than its child's.
    pub parent: Option<NodeId>,
    pub frame: FrameId,
}

/// The tables of one profile. Rows are only ever added, so ids stay valid.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    files: Table<SourceFile>,
    functions: Table<Function>,
    opcodes: Table<String>,
    frames: Table<Frame>,
    nodes: Table<Node>,
}

macro_rules! tables {
    ($($id:ident $row:ident $table:ident $intern:ident;)*) => {$(
        /// Valid only in the [`Stacks`] that issued it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(pub u32);

        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Stacks {
            type Output = $row;

            fn index(&self, id: $id) -> &$row {
                &self.$table.rows()[id.index()]
            }
        }

        impl Stacks {
            /// All rows, in the order of their ids.
            pub fn $table(&self) -> &[$row] {
                self.$table.rows()
            }

            /// The id of this row, which is added unless it is there already.
            pub fn $intern(&mut self, row: $row) -> $id {
                $id(self.$table.intern(row))
            }
        }
    )*};
}

tables! {
    FileId SourceFile files file;
    FunctionId Function functions function;
    OpcodeId String opcodes opcode;
    FrameId Frame frames frame;
    NodeId Node nodes node;
}

impl Stacks {
    /// The stack in which `parent` has called `function`, which is now at `line`.
    pub fn call(&mut self, parent: Option<NodeId>, function: FunctionId, line: u32) -> NodeId {
        let frame = self.frame(Frame::at(function, line));
        self.node(Node { parent, frame })
    }

    /// The id of this file, if it was interned.
    pub fn find_file(&self, file: &SourceFile) -> Option<FileId> {
        self.files.find(file).map(FileId)
    }

    /// The id of this function, if it was interned.
    pub fn find_function(&self, function: &Function) -> Option<FunctionId> {
        self.functions.find(function).map(FunctionId)
    }

    /// The id of this stack, if it was interned.
    pub fn find_node(&self, node: &Node) -> Option<NodeId> {
        self.nodes.find(node).map(NodeId)
    }

    /// Adds a frame even if it is there already, so that a function's oplines get consecutive ids.
    pub fn push_frame(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.push(frame))
    }

    /// Adds a function that has only a kind so far, and that [`Self::complete_function`] fills in before the next batch.
    pub fn push_blank_function(&mut self, kind: Kind) -> FunctionId {
        FunctionId(self.functions.push(Function::named(kind, "")))
    }

    pub fn complete_function(&mut self, blank: FunctionId, function: Function) {
        self.functions.replace(blank.0, function);
    }

    /// Adds a node without looking for it, for callers that keep a tree of their own. Readers merge duplicates.
    pub fn push_node(&mut self, node: Node) -> NodeId {
        NodeId(self.nodes.push(node))
    }

    pub fn reserve_nodes(&mut self, more: usize) {
        self.nodes.reserve(more);
    }

    pub fn function_of(&self, node: NodeId) -> &Function {
        &self[self[self[node].frame].function]
    }

    /// `node`, then its caller, and so on outwards.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        std::iter::successors(Some(node), |&node| self[node].parent)
    }
}
