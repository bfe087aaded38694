//! Keeps hosts and home folders out of what gets published.

use crate::text::pattern;

/// Text with no host, and no one's home folder, wherever the run was made.
pub fn anonymous(text: &str) -> String {
    if !text.contains(['/', '\\']) {
        return text.to_owned();
    }

    let home = dirs::home_dir()
        .map(|home| format!("{}/", home.display()))
        .filter(|home| home.len() > 2);
    let text = home.map_or_else(|| text.to_owned(), |home| text.replace(&home, "~/"));
    let homes = pattern!(
        r"\\?/(?:home|Users)\\?/[\w.@-]+(?:\\?/)?|\\?/root\\?/|[A-Za-z]:\\+Users\\+[^\\]+\\+"
    );

    pattern!(r"(https?:\\?/\\?/)[^/\s#]+")
        .replace_all(&homes.replace_all(&text, "~/"), "${1}HOST")
        .into_owned()
}

pub fn without_folder(path: &str) -> String {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(path)
        .to_owned()
}

/// A server's name for a model, which may be the path of its file. A name such as `owner/model` stays whole.
pub fn model_name(name: &str) -> String {
    let is_path = name.starts_with(['/', '~', '.']) || name.contains('\\');
    if is_path {
        without_folder(&name.replace('\\', "/"))
    } else {
        anonymous(name)
    }
}

/// A model's label with no folder in the name that it asks an endpoint for.
pub fn label(label: &str) -> String {
    match label
        .split_once('#')
        .filter(|(address, _)| address.contains("://"))
    {
        Some((address, name)) => format!("{address}#{}", model_name(name)),
        None => label.to_owned(),
    }
}

/// A model or a file as a published command names it.
pub fn bare(name: &str) -> String {
    let is_repository =
        name.starts_with("hf:") || name.starts_with("hf.co/") || name.contains("huggingface.co/");
    match name {
        _ if is_repository => name.to_owned(),
        _ if name.contains("://") => anonymous(&label(name)),
        _ => without_folder(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_home_or_host_is_left() {
        assert_eq!(
            anonymous("see http://box.lan:8080/v1#/home/ann/m.gguf"),
            "see http://HOST/v1#~/m.gguf"
        );
        assert_eq!(
            anonymous(r"no C:\\Users\\ann\\m.gguf or \/home\/ann\/m.gguf"),
            "no ~/m.gguf or ~/m.gguf"
        );

        let names = ["/home/ann/m.gguf", r"C:\Users\ann\m.gguf", "owner/model"].map(model_name);
        assert_eq!(names, ["m.gguf", "m.gguf", "owner/model"]);
    }
}
