//! Decides whether a frame is the runtime's, a dependency's or the application's, and which frame of a stack to blame.
//!
//! "Runtime" here means all the code that only carries out what other code asks for: libc, standard libraries, and the
//! engines of language runtimes. The innermost frame outside it is blamed. That frame identifies a site, so a change to
//! these rules changes site ids. The language runtimes supply facts through `BlameFacts`, and decide nothing.

#[cfg(target_os = "linux")]
mod stack_rules;
mod system_code;
mod system_functions;
mod system_libraries;
mod system_sources;

#[cfg(target_os = "linux")]
pub use stack_rules::{Contents, Engine, StackRules, blame_runtime_alone, role_without_scripts};
pub use system_code::{is_runtime_frame, is_runtime_image};
#[cfg(target_os = "linux")]
pub use system_functions::is_libc_private_function;
pub use system_libraries::is_system_library;

use super::runtime::blame_facts::{BlameFacts, CodeForm};
use super::runtime::of_language;
use crate::event::{Excerpt, Frame, Stack};

/// Whose code a frame is. A later role says more to the user than an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Runtime,
    Dependency,
    Application,
}

impl Frame {
    /// Whether the frame is in a language that a runtime loads as scripts, and so has no address of its own.
    pub fn is_script(&self) -> bool {
        of_language(self.language).is_some_and(|runtime| runtime.code_form() == CodeForm::Scripts)
    }

    /// Whether this is a script's frame that was gone before it could be read.
    pub fn is_unread(&self) -> bool {
        self.is_script() && self.file.is_none()
    }

    pub fn is_application(&self) -> bool {
        !self.runtime && self.package.is_none()
    }

    /// Whether this frame of a standard library tells one kind of call from another.
    fn is_distinctive(&self) -> bool {
        let (Some(runtime), Some(function)) = (of_language(self.language), &self.function) else { return false };
        runtime.is_distinctive(function)
    }
}

impl Stack {
    /// Adds the next outer frame. `read_excerpt` is called only for the frame to blame, and for the application's
    /// innermost frame.
    pub fn push(&mut self, frame: Frame, read_excerpt: impl FnOnce(&Frame) -> Option<Excerpt>) {
        if !frame.runtime && self.frames.iter().all(|inner| inner.runtime) {
            self.excerpt = read_excerpt(&frame);
        } else if frame.is_application() && !self.frames.iter().any(Frame::is_application) {
            self.application_excerpt = read_excerpt(&frame);
        }
        self.frames.push(frame);
    }

    /// Returns the innermost frame outside the runtime.
    ///
    /// A stack that lies wholly in the runtime is blamed on its most telling frame, so that unrelated calls do not all
    /// become one site in libc. In order of preference, that is the innermost script, distinctive function, or frame
    /// outside the module that made the system call.
    pub fn blamed(&self) -> Option<&Frame> {
        let innermost = self.frames.first()?;
        let find = |is_wanted: &dyn Fn(&Frame) -> bool| self.frames.iter().find(|frame| is_wanted(frame));
        find(&|frame| !frame.runtime)
            .or_else(|| find(&Frame::is_script))
            .or_else(|| find(&Frame::is_distinctive))
            .or_else(|| find(&|frame| frame.module != innermost.module))
            .or(Some(innermost))
    }

    /// Returns the innermost frame of the application's own code, or else the blamed frame.
    pub fn nearest_to_application(&self) -> Option<&Frame> {
        self.application_frame().or_else(|| self.blamed())
    }

    /// Returns the innermost frame of the application's own code.
    pub fn application_frame(&self) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.is_application())
    }

    /// Whether the application had a dependency make the call.
    pub fn is_through_dependency(&self) -> bool {
        self.blamed().is_some_and(|frame| frame.package.is_some())
    }
}

/// Whether the frames between the system call and the application include a pool of connections.
pub fn passes_through_pool(stack: &Stack, facts: Option<&dyn BlameFacts>) -> bool {
    let markers = facts.map_or(&[][..], BlameFacts::pool_markers);
    stack.frames.iter().take_while(|frame| !frame.is_application()).any(|frame| {
        let [file, function] = [&frame.file, &frame.function].map(|name| name.as_deref().unwrap_or_default());
        let package = frame.package.as_ref().map_or("", |package| &package.name);
        // The directories above a library say nothing about it, and the user may well have one called "carpool".
        let file_name = file.rsplit('/').next().unwrap_or_default();
        [file_name, function, package].iter().any(|name| name.to_ascii_lowercase().contains("pool"))
            || markers.iter().any(|marker| file.contains(marker) || function.contains(marker))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Language, Package};

    fn runtime_frame(module: &str, function: &str, language: Language) -> Frame {
        Frame {
            module: Some(module.into()),
            function: Some(function.into()),
            language,
            runtime: true,
            ..Frame::default()
        }
    }

    fn blamed_function(frames: &[&Frame]) -> String {
        let stack = Stack { frames: frames.iter().copied().cloned().collect(), ..Stack::default() };
        stack.blamed().unwrap().function.as_deref().unwrap().to_owned()
    }

    #[test]
    fn the_most_telling_frame_is_blamed() {
        let libc = runtime_frame("libc.so.6", "open", Language::C);
        let plumbing = runtime_frame("app", "os.OpenFile", Language::Go);
        let distinctive = runtime_frame("app", "time.LoadLocation", Language::Go);
        let script = runtime_frame("node", "openSync", Language::JavaScript);
        let own = Frame { runtime: false, ..runtime_frame("app", "main", Language::C) };
        let frames = [&libc, &plumbing, &distinctive, &script, &own];
        let blamed = [1, 2, 3, 4, 5].map(|depth| blamed_function(&frames[..depth]));
        assert_eq!(blamed, ["open", "os.OpenFile", "time.LoadLocation", "openSync", "main"]);
    }

    #[test]
    fn the_blamed_frame_and_the_innermost_of_the_application_have_excerpts() {
        let excerpts = |frames: &[&Frame]| {
            let mut stack = Stack::default();
            for (depth, &frame) in frames.iter().enumerate() {
                let excerpt = Excerpt { text: depth.to_string().into(), newer_than_program: false };
                stack.push(frame.clone(), |_| Some(excerpt));
            }
            [stack.excerpt, stack.application_excerpt].map(|excerpt| Some(excerpt?.text))
        };
        let libc = runtime_frame("libc.so.6", "open", Language::C);
        let dependency = Frame { package: Some(Package { name: "pool".into(), version: None }), ..Frame::default() };
        let own = Frame::default();
        assert_eq!(excerpts(&[&libc, &dependency, &dependency, &own, &own]), [Some("1".into()), Some("3".into())]);
        assert_eq!(excerpts(&[&libc, &own, &dependency, &own]), [Some("1".into()), None]);
    }
}
