//! Reads rules, one to a line: a subject, a kind, and the parts of a text.

use std::sync::Arc;

use super::rules::{Condition, EndpointRule, Expression, Filter, FrameRule, Part, Path, Role, Root, Rules, Subject};

const FILTERS: [(&str, Filter); 6] = [
    ("class", Filter::Class),
    ("int", Filter::Int),
    ("name", Filter::Name),
    ("file", Filter::File),
    ("first", Filter::First),
    ("route", Filter::Route),
];

const OTHER_QUOTES: [char; 6] = ['\'', '“', '”', '„', '‘', '’'];

impl Default for Rules {
    fn default() -> Self {
        Self::new(b"").0
    }
}

impl Rules {
    /// `own` is the text of the user's file. Each of its faults comes with the number of its line.
    pub fn new(own: &[u8]) -> (Self, Vec<(usize, String)>) {
        let mut rules = Self { frames: Vec::new(), endpoints: Vec::new() };
        let faults = match own {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                vec![(1, "the whole file is UTF-16, and must be saved as UTF-8".into())]
            }
            _ => add(&mut rules, &String::from_utf8_lossy(own)),
        };
        let ours = add(&mut rules, include_str!("builtin.rules"));
        debug_assert_eq!(ours, []);
        (rules, faults)
    }
}

/// Adds the good rules, and gives the line and the fault of each bad one.
fn add(rules: &mut Rules, text: &str) -> Vec<(usize, String)> {
    // Files that were joined have a byte order mark in the middle.
    let lines = text.lines().flat_map(|line| line.split('\r')).map(|line| line.trim_start_matches('\u{feff}'));
    (1..).zip(lines).filter_map(|(number, line)| Some((number, add_line(rules, line).err()?))).collect()
}

fn add_line(rules: &mut Rules, line: &str) -> Result<(), String> {
    let words = words(line)?;
    if words.iter().any(|word| word.contains(char::REPLACEMENT_CHARACTER)) {
        return Err("the file must be saved as UTF-8".into());
    }
    let (subject, kind, rest) = match &words[..] {
        [] => return Ok(()),
        [subject, kind, rest @ ..] => (&*plain_name(subject), kind.to_ascii_lowercase(), rest),
        [_] => return Err("a rule needs a function, a kind and a value, such as: do_action hook arg0".into()),
    };
    let (text, parameters) = expression(rest)?;
    let role = match &*kind {
        "endpoint" => None,
        "view" => Some(Role::View),
        "compiled" => Some(Role::Compiled),
        "static" => Some(Role::Static),
        "worker" => Some(Role::Worker),
        _ if kind.len() <= 32 && is_name(&kind) => Some(Role::Tag(kind.clone())),
        _ => return Err(format!("the kind must be one word, such as hook or job, and is {kind}")),
    };
    if text.parts.is_empty() && !matches!(role, Some(Role::Static | Role::Worker)) {
        return Err(format!("a value such as arg0 or this.name must follow {kind}"));
    }
    let Some(role) = role else {
        if text.paths().chain(&parameters).any(|path| matches!(path.root, Root::Argument(_))) {
            return Err("an endpoint has no arguments: begin with this or a $global".into());
        }
        rules.endpoints.push(EndpointRule { subject: endpoint_subject(subject)?, text, parameters });
        return Ok(());
    };
    let (class, function) = subject.split_once("::").map_or((None, subject), |(class, method)| (Some(class), method));
    let is_class = class.is_none_or(|class| is_name(class.trim_start_matches('*')));
    if !is_class || !(is_name(function) || class.is_some() && function == "*") {
        return Err(format!("{subject} is neither a function nor a Class::method"));
    } else if class.is_none() && text.paths().any(|path| path.root == Root::This) {
        return Err(format!("{subject} is no method, so it has no this"));
    } else if parameters.is_some() {
        return Err("only an endpoint takes with".into());
    }
    rules.frames.push(Arc::new(FrameRule { class: class.map(Into::into), function: function.into(), role, text }));
    Ok(())
}

/// Takes a name as PHP's code, strings and error messages spell it: `\App\\Bus->send()`.
fn plain_name(typed: &str) -> String {
    typed.trim_start_matches('\\').trim_end_matches("()").replace("\\\\", "\\").replace("->", "::")
}

/// A text in double quotes is one word, and keeps them. `#`, `;` and `//` begin a comment.
fn words(line: &str) -> Result<Vec<&str>, String> {
    let (mut words, mut rest) = (Vec::new(), line.trim());
    while !rest.is_empty() && !rest.starts_with(['#', ';']) && !rest.starts_with("//") {
        let len = match rest.strip_prefix('"') {
            Some(text) => text.find('"').ok_or("a closing \" is missing")? + 2,
            None => rest.find(char::is_whitespace).unwrap_or(rest.len()),
        };
        words.push(&rest[..len]);
        rest = rest[len..].trim_start();
    }
    Ok(words)
}

/// Also gives the path after `with`.
fn expression(words: &[&str]) -> Result<(Expression, Option<Path>), String> {
    let (mut text, mut parameters) = (Expression::default(), None);
    let mut words = words.iter();
    while let Some(&word) = words.next() {
        let mut operand = || words.next().ok_or_else(|| format!("a value must follow {word}"));
        if word.eq_ignore_ascii_case("if") {
            text.conditions.push(condition(operand()?)?);
        } else if word.eq_ignore_ascii_case("with") {
            parameters = Some(path(operand()?)?);
        } else if word.starts_with('"') {
            text.parts.push(Part::Literal(word.trim_matches('"').into()));
        } else if word.starts_with(OTHER_QUOTES) {
            return Err("a text must stand in straight double quotes".into());
        } else if let Some((value, name)) = word.split_once("::") {
            let known = FILTERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
            let fault = || format!("::{name} is none of ::{}", FILTERS.map(|(name, _)| name).join(", ::"));
            text.parts.push(Part::Value(path(value)?, known.ok_or_else(fault)?.1));
        } else {
            text.parts.push(Part::Value(path(word)?, Filter::Text));
        }
    }
    Ok((text, parameters))
}

/// `VALUE` or `VALUE=text`. As in PHP, there may be more than one `=`, and quotes around the text.
fn condition(test: &str) -> Result<Condition, String> {
    let Some((value, typed)) = test.split_once('=') else { return Ok(Condition { path: path(test)?, equals: None }) };
    let typed = typed.trim_start_matches('=');
    let text =
        ['"', '\''].into_iter().find_map(|quote| typed.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(typed);
    if typed.is_empty() || text.starts_with('"') || text.starts_with(OTHER_QUOTES) {
        return Err("a condition is one word without spaces, as in: if this.state=open".into());
    }
    Ok(Condition { path: path(value)?, equals: Some(text.into()) })
}

fn path(text: &str) -> Result<Path, String> {
    let dotted = text.replace("->", ".");
    let mut steps = dotted.split('.');
    let first = steps.next().unwrap_or_default();
    let root = match (&*first.to_ascii_lowercase(), first.strip_prefix('$')) {
        ("this" | "$this", _) => Some(Root::This),
        (_, Some(name)) => is_name(name).then(|| Root::Variable(name.into())),
        (first, None) => first.strip_prefix("arg").and_then(|index| index.parse().ok()).map(Root::Argument),
    };
    let root = root.ok_or_else(|| format!("{text} must begin with this, a $variable or an argument such as arg0"))?;
    let members = Vec::from_iter(steps.map(String::from));
    if let Some(stray) = text.chars().find(|it| ",;#!\"".contains(*it)) {
        return Err(format!("{text} cannot hold {stray}, and only spaces part the words of a rule"));
    }
    if members.iter().any(|member| member.is_empty() || member.contains(['(', '[', '$'])) {
        return Err(format!("only names of properties and keys can follow the dots in {text}, as no code is run"));
    }
    Ok(Path { root, members })
}

fn endpoint_subject(subject: &str) -> Result<Subject, String> {
    match (subject.strip_prefix('$'), subject.split_once("::$")) {
        (Some(name), _) if is_name(name) => Ok(Subject::Global(name.into())),
        (_, Some((class, property))) if is_name(class) && is_name(property) => {
            Ok(Subject::Static { class: class.to_ascii_lowercase(), property: property.into() })
        }
        _ if is_name(subject) => Ok(Subject::Instances(subject.to_ascii_lowercase())),
        _ => Err(format!("an endpoint is read from a Class, a Class::$property or a $global, and not from {subject}")),
    }
}

fn is_name(text: &str) -> bool {
    super::text::is_name(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// How many rules a text adds to ours, and the lines of its faults.
    fn read(text: &str) -> (usize, Vec<usize>) {
        let count = |rules: Rules| rules.frames.len() + rules.endpoints.len();
        let (rules, faults) = Rules::new(text.as_bytes());
        (count(rules) - count(Rules::new(b"").0), faults.into_iter().map(|(line, _)| line).collect())
    }

    #[test]
    fn a_file_may_be_saved_in_any_usual_way() {
        let text = "\u{feff}# Ours\r\n\r\n\\App\\Bus::send()\tJOB  Arg0->name \" # \" $this.id::INT # why\r\n$page endpoint this";
        assert_eq!(read(text), (2, vec![]));
    }

    #[test]
    fn a_rule_may_be_spelt_as_in_php() {
        for line in [
            "App\\Bus::send job arg0 if this.state=open",
            "# Ours\n\u{feff}App\\Bus::send job arg0 if this.state=open",
            "\\\\App\\\\Bus->send() job arg0 if $this->state==\"open\" // why",
            "App\\Bus::send job arg0 if this.state==='open'",
        ] {
            let (rules, faults) = Rules::new(line.as_bytes());
            assert_eq!(faults, [], "{line}");
            assert!(rules.frames[0].is_for(Some(b"App\\Bus"), b"send"), "{line}");
            let [Condition { path, equals }] = &rules.frames[0].text.conditions[..] else { panic!("{line}") };
            assert_eq!((&*path.members[0], equals.as_deref()), ("state", Some("open")), "{line}");
        }
    }

    #[test]
    fn a_fault_names_its_cause() {
        let utf16 = Vec::from_iter("\u{feff}a hook arg0\r\nb hook arg0\r\n".encode_utf16().flat_map(u16::to_le_bytes));
        for (text, cause) in [
            (&*utf16, "UTF-16"),
            (b"# f\xfcr\nrun hook \"f\xfcr \" arg0", "UTF-8"),
            ("run hook “for ” arg0".as_bytes(), "straight double quotes"),
            (b"run hook 'for ' arg0", "straight double quotes"),
            (b"run hook arg0.name, arg1", "cannot hold ,"),
            (b"run hook arg0.name;", "cannot hold ;"),
            (b"run hook arg0 if arg1.state!=open", "cannot hold !"),
            (b"run hook arg0 if arg1=\"two words\"", "without spaces"),
        ] {
            let faults = Rules::new(text).1;
            assert!(matches!(&faults[..], [(_, fault)] if fault.contains(cause)), "{faults:?}");
        }
    }

    #[test]
    fn a_bad_rule_is_left_out_and_the_others_stay() {
        let bad = "run\nrun hook\nrun hook name\nrun hook arg0.name()\nrun hook arg0::size\nrun hook \"a\nrun hook this\n\
            a.b hook arg0\nrun [x] arg0\nA endpoint arg0\nA::b endpoint this\nrun hook arg0 if\nrun hook arg0 with arg1";
        assert_eq!(read(&format!("{bad}\nrun hook arg0")), (1, Vec::from_iter(1..=13)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_line_gives_a_rule_or_a_fault(line in "a(::b)? (hook|endpoint|é) (arg0|this|if|with|::|int|[ .$\"é=*]){0,8}") {
            let (rules, faults) = read(&line);
            prop_assert_eq!(rules + faults.len(), 1);
        }
    }
}
