//! Resolves the frames that the hook in a Python process reports, to the same frames as the probes would give.

use super::distributions::Distributions;
use super::paths::role_of;
use super::{Python, blank_frame};
use crate::event::{Frame, Stack, Text};
use crate::stack::application::Application;
use crate::stack::blame::{Role, passes_through_pool};
use crate::stack::excerpt::Excerpts;
use crate::stack::runtime::call_site::{CallSite, CallSiteResolver};

pub struct PythonCallSites {
    application: Application,
    distributions: Distributions,
    excerpts: Excerpts,
}

impl PythonCallSites {
    pub fn new(application: Application) -> Self {
        Self { application, distributions: Distributions::default(), excerpts: Excerpts::default() }
    }
}

impl CallSiteResolver for PythonCallSites {
    fn resolve(&mut self, call_sites: &[CallSite], complete: bool) -> Stack {
        let Application { filesystem, identity, started, .. } = &self.application;
        let mut stack = Stack { complete, ..Stack::default() };
        for call_site in call_sites {
            let frame = Frame {
                function: call_site.function.as_deref().map(Text::from),
                function_start: Some(call_site.start.0),
                file: Some(call_site.file.as_str().into()),
                line: Some(call_site.line).filter(|&line| line > 0),
                runtime: role_of(&call_site.file) == Role::Runtime,
                package: self.distributions.find(&call_site.file, &self.application),
                ..blank_frame()
            };
            stack.push(frame, |frame| self.excerpts.read(frame, filesystem, *identity, *started));
        }
        stack.through_pool = passes_through_pool(&stack, Some(&Python));
        stack
    }
}
