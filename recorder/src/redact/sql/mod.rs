//! The shape of an SQL statement: its words, with `?` for every literal.
//!
//! The dialect is known, but the server's settings and character set are not. The shape ends in `...` wherever those
//! decide what is a literal, and where the text breaks the dialect's rules.

mod names;
mod shaper;
#[cfg(test)]
mod tests;

use shaper::Shaper;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    MySql,
    Postgres,
    Sqlite,
    SqlServer,
    /// Oracle, Firebird or Db2, where double quotes always hold a name.
    Standard,
    /// Any of the others, as behind ODBC.
    Unknown,
}

impl Dialect {
    pub fn of_pdo_driver(name: &[u8]) -> Self {
        match name {
            b"mysql" => Self::MySql,
            b"pgsql" => Self::Postgres,
            b"sqlite" => Self::Sqlite,
            b"sqlsrv" | b"dblib" => Self::SqlServer,
            b"oci" | b"firebird" | b"ibm" => Self::Standard,
            _ => Self::Unknown,
        }
    }
}

const QUERIES: &str = "SELECT INSERT UPDATE DELETE REPLACE WITH CALL SHOW DESCRIBE DESC EXPLAIN MERGE VALUES TABLE";
/// The other words that begin a statement. In those, a bare word can be a password, so only the first word is kept.
const COMMANDS: &str = "SET BEGIN COMMIT ROLLBACK START SAVEPOINT RELEASE ABORT ALTER ANALYSE ANALYZE ATTACH BACKUP \
    BINLOG BULK CACHE CHANGE CHECK CHECKPOINT CHECKSUM CLONE CLOSE CLUSTER COMMENT COPY CREATE DBCC DEALLOCATE DECLARE \
    DENY DETACH DISABLE DISCARD DO DROP ENABLE END EXEC EXECUTE FETCH FLUSH GET GRANT HANDLER HELP IF IMPORT INSTALL \
    KILL LISTEN LOAD LOCK MOVE NOTIFY OPEN OPTIMIZE PRAGMA PREPARE PRINT PURGE RAISERROR REASSIGN RECEIVE RECONFIGURE \
    REFRESH REINDEX RENAME REPAIR RESET RESIGNAL RESTART RESTORE REVERT REVOKE SAVE SECURITY SEND SHUTDOWN SIGNAL STOP \
    THROW TRUNCATE UNINSTALL UNLISTEN UNLOCK USE VACUUM WAITFOR WHILE XA";

/// Text that is not recognisably SQL has the shape `...`.
pub fn statement_shape(sql: &[u8], dialect: Dialect) -> Vec<u8> {
    let (mut shape, mut is_whole) = Shaper::run(sql, dialect);
    let start = shape.iter().take_while(|byte| b"({ ".contains(byte)).count();
    let verb = start..start + shape[start..].iter().take_while(|byte| is_word(byte)).count();
    if !is_among(&shape[verb.clone()], QUERIES) {
        // SQL Server runs a procedure whose name is the first word.
        let is_procedure = dialect == Dialect::SqlServer && super::is_plain(&shape[verb.clone()]);
        if verb.is_empty() || !(is_procedure || is_among(&shape[verb.clone()], COMMANDS)) {
            return b"...".to_vec();
        }
        is_whole &= verb.len() == shape.len();
        shape = shape[verb].to_vec();
    }
    if !is_whole {
        shape.extend(b" ...");
    }
    shape
}

fn is_word(byte: &u8) -> bool {
    const WORD_BYTES: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    WORD_BYTES[usize::from(*byte)]
}

fn is_among(word: &[u8], words: &str) -> bool {
    words.as_bytes().split(|&byte| byte == b' ').any(|known| word.eq_ignore_ascii_case(known))
}
