//! The seeds of a server.

use spandrel_core::system_test::Vary;

use super::Seeds;

impl Seeds {
    /// What would have gone to stdin is the request, unless the test has one. Only requests vary.
    pub(crate) fn make_requests(&mut self) {
        self.vary = Vary { request: true, ..Vary::default() };
        for (_, test) in self.tests.iter_mut().filter(|(_, test)| test.request.is_empty()) {
            test.request = std::mem::take(&mut test.stdin);
        }
    }
}
