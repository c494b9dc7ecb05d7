//! An error as one line, which is how it passes from process to process.

/// The error and its causes, leaving out a cause that the error already quotes.
pub fn describe(error: &anyhow::Error) -> String {
    error
        .chain()
        .map(|cause| cause.to_string())
        .reduce(|told, cause| match told.contains(&cause) {
            true => told,
            false => format!("{told}: {cause}"),
        })
        .unwrap_or_default()
}
