"""Numbers and dates that are written as text, in a file or in a frame.

Here `texts` is always one column's values, as an Arrow array of strings.

judging.py     `kind_of_text`: whether a column holds numbers, times or categories.
codes.py       Digits that are no quantity, such as postcodes and versions.
converting.py  `Converter`, which parses a frame's text columns by the files below.
numerals.py    Parsing numbers, with either decimal mark and with grouped thousands.
amounts.py     The number in 12.5%, $1,200 or (300).
agreement.py   Whether a column has one currency or percent sign, and that of training.
dates.py       Parsing dates, times of day and durations.
periods.py     Months and quarters, such as Jan 1964 and 1964Q1.
date_order.py  Whether 01/02/2024 begins with the day or the month.
texts.py       Searching and tidying text, and the error that names a bad value.
"""
