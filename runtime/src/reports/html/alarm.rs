//! An alarm with its input, its line and its story.

use super::listing::Row;
use super::sources::Sources;
use crate::audit::story;
use crate::program::Secrets;
use crate::reports::alarms::Raised;
use crate::reports::{Account, markup_text};
use crate::terminal::excerpt;

/// Each story takes a pass over the journal. For later alarms the page names the command that tells it.
const MAX_STORIES: usize = 100;
const INPUT_BYTES: usize = 600;
const MAX_INPUTS: usize = 12;

pub(super) struct AlarmCard<'a> {
    pub raised: Raised<'a>,
    pub place: Option<String>,
    pub lines: Vec<Row>,
    /// Each part's name and start.
    pub inputs: Vec<(String, String)>,
    /// Each step's heading and details.
    pub story: Vec<(String, Vec<String>)>,
}

pub(super) fn cards<'a>(account: &'a Account, sources: &mut Sources) -> Vec<AlarmCard<'a>> {
    let card = |(index, raised): (usize, Raised<'a>)| {
        let hidden = Secrets::hidden_in(raised.campaign, &raised.alarm.test);
        let test = hidden.as_ref().unwrap_or(&raised.alarm.test);
        let files = test.files.iter().map(|file| (format!("files/{}", markup_text(&file.path)), &file.bytes[..]));
        let variables =
            test.env.iter().map(|variable| (format!("${}", markup_text(&variable.name)), &variable.value[..]));
        let streams =
            [("stdin".to_owned(), &test.stdin[..])].into_iter().chain(crate::test_folder::named_messages(test));
        let parts = streams.filter(|(_, bytes)| !bytes.is_empty()).chain(files).chain(variables);
        let inputs = parts.take(MAX_INPUTS).map(|(name, bytes)| (name, markup_text(excerpt(bytes, INPUT_BYTES))));
        // A story would spell out how the hidden value was found.
        let told = (index < MAX_STORIES && hidden.is_none())
            .then(|| story::tell(&account.folder, raised.campaign, raised.alarm));
        let steps = told.transpose().unwrap_or_else(|error| Some(vec![vec![error.to_string()]])).unwrap_or_default();
        let secrets = Secrets::of(raised.campaign);
        let shown = |line: &String| markup_text(secrets.hide(line.as_bytes().to_vec()));
        let step = |step: &story::Step| Some((shown(step.first()?), step[1..].iter().map(shown).collect()));
        AlarmCard {
            place: raised.place().map(|place| format!("{}:{}", markup_text(&place.file), place.line)),
            lines: raised.place().map(|place| Row::around(place, sources)).unwrap_or_default(),
            inputs: inputs.collect(),
            story: steps.iter().filter_map(step).collect(),
            raised,
        }
    };
    account.alarms().into_iter().enumerate().map(card).collect()
}
