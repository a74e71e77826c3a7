<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-stepscope-run">
    <comment>Stepscope run</comment>
    <sub-class-of type="application/vnd.sqlite3"/>
    <icon name="stepscope"/>
    <glob pattern="*.stepscope"/>
    <magic priority="60">
      <match type="string" offset="0" value="SQLite format 3">
        <match type="string" offset="68" value="StSc"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
