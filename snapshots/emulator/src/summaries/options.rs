//! Reads the tables that `getopt` and `getopt_long` are given. The real code then parses the arguments.

use super::{
    Note,
    call::{Call, Summary},
};

/// The most long options that are read from one table.
const MAX_OPTIONS: u64 = 512;
/// `sizeof (struct option)`: a name, whether it takes a value, and two fields that do not matter here.
const OPTION_SIZE: u64 = 32;
const MAX_NAME: u64 = 128;

impl Call<'_, '_> {
    pub(super) fn options(&mut self, long: bool) -> Summary<()> {
        if self.exact || !self.machine.watch.comparisons {
            return Ok(());
        }
        let mut options = Vec::new();
        let letters = self.number_at(2)?;
        let letters = self.string(letters, 4 * MAX_NAME)?.bytes;
        for (index, &letter) in letters.iter().enumerate().filter(|(_, letter)| !b":+-;".contains(letter)) {
            let colons = letters[index + 1..].iter().take_while(|&&next| next == b':').count();
            options.extend((colons != 1).then(|| vec![b'-', letter]));
            options.extend((colons != 0).then(|| vec![b'-', letter, b'=']));
        }
        let table = if long { self.number_at(3)? } else { 0 };
        for entry in (0..MAX_OPTIONS).take_while(|_| table != 0).map(|index| table.wrapping_add(index * OPTION_SIZE)) {
            let name = self.machine.read(entry, 8)?.bits;
            if name == 0 {
                break;
            }
            let (name, takes_value) = (self.string(name, MAX_NAME)?.bytes, self.machine.read(entry + 8, 4)?.bits);
            options.extend((takes_value != 1).then(|| [b"--", &name[..]].concat()));
            options.extend((takes_value != 0).then(|| [b"--", &name[..], b"="].concat()));
        }
        self.note(Note::Options(options));
        Ok(())
    }
}
