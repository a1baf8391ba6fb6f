//! The SQL statement that a built-in function is running, from its arguments.

use prof_recorder::redact::{self, Dialect};
use prof_recorder::sql_calls::{self, Role};
use prof_vm::data::Data;
use prof_vm::{Frame, Memory, field, memory, offset};

use super::worker::Worker;

/// The shape of the statement, if the frame of the function with this name has one.
pub fn shape<M: Memory>(worker: &Worker, name: &[u8], frame: Frame<M>) -> Option<Vec<u8>> {
    let shape = unsure_shape(worker, name, frame)?;
    worker.php.symbols.confirmed.has(&shape, frame, |frame| unsure_shape(worker, name, frame)).then_some(shape)
}

fn unsure_shape<M: Memory>(worker: &Worker, name: &[u8], frame: Frame<M>) -> Option<Vec<u8>> {
    let (fields, memory) = (&worker.php.fields, frame.memory());
    let word = |address: usize, offset: usize| memory::word::<usize>(memory, address.wrapping_add(offset));
    let this = || word(frame.address(), offset!(memory, zend_execute_data.This));
    let dialect_of = |connection: Option<usize>| {
        let driver = || worker.remote.text(word(word(connection?, fields.pdo_driver)?, 0)?, 16);
        Dialect::of_pdo_driver(&driver().unwrap_or_default())
    };
    let argument = |index| frame.builtin_argument(index)?.text();
    // The connection may be left out.
    let of_postgres = |index: u32| argument(index + u32::from(argument(0).is_none()));
    let (text, dialect) = match sql_calls::role_of(name)? {
        Role::Query(dialect, index) | Role::Prepare(dialect, index, _) => (argument(index), dialect),
        Role::PdoQuery | Role::PdoPrepare => {
            (argument(0), dialect_of(word(this()?.wrapping_sub(fields.pdo_object), 0)))
        }
        Role::PdoExecute => {
            let connection = word(this()?.wrapping_sub(fields.statement_object), fields.statement_pdo);
            (Data::Object(frame.this()?).member(b"queryString")?.text(), dialect_of(connection))
        }
        Role::PgQuery => (of_postgres(0), Dialect::Postgres),
        Role::PgPrepare => (of_postgres(1), Dialect::Postgres),
        _ => return None,
    };
    let (text, start) = (text?.address(), offset!(memory, zend_string.val));
    let len = field!(memory, text, zend_string.len)?.min(redact::MAX_TEXT + 1);
    let text = worker.remote.bytes(text.wrapping_add(start), len).ok()?;
    Some(redact::statement_shape(&text, dialect))
}
