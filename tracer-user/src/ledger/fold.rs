//! Folds recursion, so that a tree walk is one stack at any depth.

use crate::event::Frame;

/// Where a function comes again, drops the frames since its innermost call.
///
/// Unrelated callers pass through the same dispatcher. So the runtime's functions start no fold,
/// and a dependency's start none that would hide the application.
pub fn fold_recursion(frames: Vec<Frame>) -> Vec<Frame> {
    let mut folded: Vec<Frame> = Vec::new();
    for frame in frames {
        let earlier = (!frame.runtime).then(|| folded.iter().position(|inner| is_same_function(inner, &frame)));
        let hides_application =
            |index: usize| !frame.is_application() && folded[index..].iter().any(Frame::is_application);
        match earlier.flatten().filter(|&index| !hides_application(index)) {
            Some(index) => folded.truncate(index + 1),
            None => folded.push(frame),
        }
    }
    folded
}

fn is_same_function(one: &Frame, other: &Frame) -> bool {
    if one.function.is_none() && one.function_start.is_none() {
        // An address is all that is known of it, if that.
        return one.offset.is_some() && one == other;
    }
    (&one.function, one.function_start, &one.file, &one.module)
        == (&other.function, other.function_start, &other.file, &other.module)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Package;

    /// Frames are written `function:line`, the runtime's start with `_`, and a dependency's with `@`.
    fn fold(stack: &str) -> String {
        let parse = |word: &str| {
            let (function, line) = word.split_once(':').unwrap();
            let runtime = function.starts_with('_');
            let package = function.starts_with('@').then(|| Package { name: "library".into(), version: None });
            Frame { function: Some(function.into()), line: line.parse().ok(), runtime, package, ..Frame::default() }
        };
        let show = |frame: Frame| format!("{}:{}", frame.function.unwrap(), frame.line.unwrap());
        fold_recursion(stack.split(' ').map(parse).collect()).into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_walk_is_the_same_at_any_depth() {
        for stack in ["peek:1 scan:9 main:3", "peek:1 scan:9 scan:8 main:3", "peek:1 scan:9 scan:8 scan:8 main:3"] {
            assert_eq!(fold(stack), "peek:1 scan:9 main:3");
        }
    }

    #[test]
    fn mutual_recursion_and_recursion_through_the_runtime_fold() {
        assert_eq!(fold("file:1 dir:2 file:5 dir:2 main:3"), "file:1 dir:2 main:3");
        assert_eq!(fold("walk:1 _each:7 walk:2 main:3"), "walk:1 main:3");
    }

    #[test]
    fn a_shared_dispatcher_hides_no_caller() {
        assert_eq!(fold("inner:1 _emit:7 outer:2 _emit:7 main:3"), "inner:1 _emit:7 outer:2 _emit:7 main:3");
        assert_eq!(fold("inner:1 @next:7 outer:2 @next:7 main:3"), "inner:1 @next:7 outer:2 @next:7 main:3");
        assert_eq!(fold("@add:1 @read:2 @add:3 main:3"), "@add:1 main:3");
    }
}
