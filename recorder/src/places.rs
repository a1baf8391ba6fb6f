//! From a function and the opline that it has saved to a frame of the profile.

use prof_profile::{Frame, FrameId, Kind, Stacks};
use prof_vm::{Function, Identity, Memory};
use rustc_hash::FxHashMap;

use crate::caches::make_room;
use crate::names::Names;
use crate::symbols::{Named, Unreadable};

/// Where one of PHP's frames is.
#[derive(Clone, Copy)]
pub struct Place {
    pub frame: FrameId,
    /// The opline's position and opcode, unless the function is built in.
    pub op: Option<(u32, u8)>,
    /// The built-in function that the opline calls without a frame.
    pub frameless: Option<FrameId>,
    /// The pattern that the opline passes to a `preg_*` function.
    pub pattern: Option<FrameId>,
    /// Whether a context rule is about the function.
    pub has_rules: bool,
}

/// What is known of a frame's position in its code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    /// The address of the opline that it saved last.
    pub opline: usize,
    /// Whether its own code was running, rather than a callee or a marker. It may then be anywhere that it can reach
    /// from that opline without saving another.
    pub may_have_moved: bool,
}

impl Position {
    /// That of a built-in function, whose frame has whatever opline was there before.
    const NONE: Self = Self { opline: 0, may_have_moved: false };
}

type Key = (Identity, Position);

#[derive(Default)]
pub struct Places {
    /// Whether the JIT may have compiled the code, which then saves even fewer oplines.
    pub has_jit: bool,
    known: FxHashMap<Key, Option<Place>>,
    /// Where closures have been found. Their code outlasts them, so an opline tells one that has been overwritten.
    in_closures: FxHashMap<Position, Place>,
    /// The last one found at each depth, as the next stack mostly begins alike.
    recent: Vec<Option<(Key, Option<Place>)>>,
}

impl Places {
    const MAX_RECENT: usize = 1024;

    /// `depth` is only a hint.
    #[inline]
    pub fn of<M: Memory>(
        &mut self,
        (function, mut position): (Function<M>, Position),
        depth: usize,
        names: &mut Names,
        stacks: &mut Stacks,
    ) -> Named<Place> {
        if !M::IS_LIVE {
            return self.of_unsure(function, position, names, stacks);
        }
        match function.code() {
            None => position = Position::NONE,
            Some(code) if code.at(position.opline).is_none() => position.opline = 0,
            Some(_) => {}
        }
        let Some(key) = function.identity().map(|identity| (identity, position)) else { return Ok(None) };
        if let Some(&Some((_, place))) = self.recent.get(depth).filter(|it| it.is_some_and(|it| it.0 == key)) {
            return Ok(place);
        }
        let place = match self.known.get(&key) {
            Some(&place) => place,
            None => {
                *make_room(&mut self.known).entry(key).or_insert(find(function, position, self.has_jit, names, stacks)?)
            }
        };
        if depth < Self::MAX_RECENT {
            self.recent.resize(self.recent.len().max(depth + 1), None);
            self.recent[depth] = Some((key, place));
        }
        Ok(place)
    }

    /// For memory in which every read costs a system call. A lasting function is known by its address alone.
    fn of_unsure<M: Memory>(
        &mut self,
        function: Function<M>,
        position: Position,
        names: &mut Names,
        stacks: &mut Stacks,
    ) -> Named<Place> {
        let identity = Some(Identity::if_lasting(function.address())).filter(|it| it.is_lasting()).ok_or(Unreadable)?;
        let builtin = self.known.get(&(identity, Position::NONE)).filter(|it| it.is_some_and(|it| it.op.is_none()));
        if let Some(&place) = builtin.or_else(|| self.known.get(&(identity, position))) {
            return Ok(place);
        }
        let Ok(place) = find(function, position, self.has_jit, names, stacks) else {
            return self.in_closures.get(&position).map(|&place| Some(place)).ok_or(Unreadable);
        };
        if function.lasting_identity().is_some() {
            let position = if function.code().is_some() { position } else { Position::NONE };
            make_room(&mut self.known).insert((identity, position), place);
        } else if function.is_anonymous() == Some(true)
            && function.code().is_some_and(|code| code.at(position.opline).is_some())
        {
            make_room(&mut self.in_closures).extend(place.map(|place| (position, place)));
        }
        Ok(place)
    }
}

fn find<M: Memory>(
    function: Function<M>,
    position: Position,
    has_jit: bool,
    names: &mut Names,
    stacks: &mut Stacks,
) -> Named<Place> {
    let Some(id) = names.of(function, stacks)? else { return Ok(None) };
    let code = function.code().filter(|_| matches!(stacks[id].kind, Kind::User | Kind::Script | Kind::View));
    // A frame that has saved no opline has only just begun.
    let opline = code.and_then(|code| code.at(position.opline).or_else(|| code.nth(0)));
    let callee = opline.and_then(|opline| names.of(opline.frameless_callee()?, stacks).ok()?);
    let lines = code.zip(opline).filter(|_| position.may_have_moved && callee.is_none());
    let (line, last_line) = match lines.and_then(|(code, opline)| code.lines_from(opline, has_jit)) {
        Some((first, last)) if first < last => (first, last),
        _ => (opline.and_then(|opline| opline.line()).unwrap_or(stacks[id].line), 0),
    };
    let [line, last_line] = [line, last_line].map(|line| if line == 0 { 0 } else { names.context.line(id, line) });
    let last_line = if last_line > line { last_line } else { 0 };
    let pattern = code.zip(opline).and_then(|(code, opline)| names.context.pattern(code, opline, stacks));
    Ok(Some(Place {
        pattern: pattern.map(|function| stacks.frame(Frame::at(function, 0))),
        has_rules: names.context.has_rules(id),
        frame: stacks.frame(Frame { last_line, ..Frame::at(id, line) }),
        op: opline.and_then(|opline| Some((opline.index, opline.opcode()?))),
        frameless: callee.map(|function| stacks.frame(Frame::at(function, 0))),
    }))
}
